package cli

import "github.com/spf13/cobra"

func newPlanCommand(*app) *cobra.Command { return &cobra.Command{Use: "plan", Hidden: true} }
