package cli

import "github.com/spf13/cobra"

func newLogsCommand(*app) *cobra.Command { return &cobra.Command{Use: "logs", Hidden: true} }
