package cli

import "github.com/spf13/cobra"

func newServeCommand(*app) *cobra.Command { return &cobra.Command{Use: "serve", Hidden: true} }
