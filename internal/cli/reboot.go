package cli

import "github.com/spf13/cobra"

func newRebootCommand(*app) *cobra.Command { return &cobra.Command{Use: "reboot", Hidden: true} }
