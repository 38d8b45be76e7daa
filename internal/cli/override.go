package cli

import "github.com/spf13/cobra"

func newOverrideCommand(*app) *cobra.Command { return &cobra.Command{Use: "override", Hidden: true} }
