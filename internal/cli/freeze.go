package cli

import (
	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

func newFreezeCommand(a *app) *cobra.Command {
	o := overrideOptions{state: v1alpha1.OverrideClosed}
	cmd := &cobra.Command{
		Use:   "freeze [NODE...] (--for DURATION | --until TIME) --reason TEXT",
		Short: "Force gates closed for a while",
		Long: `Force gates closed for a while, for every node unless some are named.

A freeze wins over every override. It acts as any closed gate does: maintenance
that was already admitted finishes, and a rule that warns only warns.`,
		Example: `  nodegate freeze --until 2027-01-04 --reason holidays
  nodegate freeze db-1 --from "2027-01-08 18:00" --for 3d --reason "schema migration"`,
		ValidArgsFunction: completeEach(a.nodeNames),
		RunE:              func(cmd *cobra.Command, nodes []string) error { return a.createOverride(cmd.Context(), &o, nodes) },
	}
	o.addFlags(cmd)
	return a.withOutputFlag(cmd)
}
