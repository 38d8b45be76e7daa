package cli

import "github.com/spf13/cobra"

func newSteerCommands(*app) []*cobra.Command { return nil }
