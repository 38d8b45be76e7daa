package cli

import "github.com/spf13/cobra"

func newHostCommand(*app) *cobra.Command { return &cobra.Command{Use: "host", Hidden: true} }
