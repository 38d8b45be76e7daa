package cli

import "github.com/spf13/cobra"

func newFreezeCommand(*app) *cobra.Command { return &cobra.Command{Use: "freeze", Hidden: true} }
