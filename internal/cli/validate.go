package cli

import "github.com/spf13/cobra"

func newValidateCommand(*app) *cobra.Command { return &cobra.Command{Use: "validate", Hidden: true} }
