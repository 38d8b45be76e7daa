package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/internal/runclient"
)

// completionTimeout keeps a cluster that does not answer from freezing the shell.
const completionTimeout = 5 * time.Second

// candidates lists what an argument or a flag can be, or nothing if the cluster does not say.
type candidates func(context.Context) []string

// completeEach completes any number of arguments, each once.
func completeEach(list candidates) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		return slices.DeleteFunc(list(ctx), func(name string) bool { return slices.Contains(args, name) }), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeByPosition completes one argument from each list.
func completeByPosition(lists ...candidates) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(lists) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completeEach(lists[len(args)])(cmd, nil, prefix)
	}
}

func offerFlagValues(cmd *cobra.Command, flag string, values ...string) {
	// This fails only for a flag that does not exist.
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

func (a *app) nodeNames(ctx context.Context) (names []string) {
	nodes, _ := a.listNodes(ctx)
	for i := range nodes {
		names = append(names, nodes[i].Name)
	}
	return names
}

// runNames offers the runs that keep returns.
func (a *app) runNames(keep func(runclient.Runs) runclient.Runs) candidates {
	return func(ctx context.Context) []string {
		runs, _ := a.connectToRuns(ctx)
		return keep(runs).Names()
	}
}
