package cli

import "github.com/spf13/cobra"

func newStatusCommand(*app) *cobra.Command { return &cobra.Command{Use: "status", Hidden: true} }
