package cli

import "github.com/spf13/cobra"

func newDrainCommand(*app) *cobra.Command { return &cobra.Command{Use: "drain", Hidden: true} }
