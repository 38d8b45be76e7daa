package cli

import (
	"errors"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

var notForNames = regexp.MustCompile(`[^a-z0-9]+`)

func newUpgradeCommand(a *app) *cobra.Command {
	var flags startFlags
	cmd := &cobra.Command{
		Use:   "upgrade --to VERSION",
		Short: "Upgrade the cluster, one safe step at a time",
		Long: `Upgrade the cluster: the control plane first, then the workers, each when its gates are open.

` + startHelp,
		Example: `  nodegate upgrade --to v1.34.3
  nodegate upgrade --to v1.34.3 --reboot IfRequired --on-blocked surge,delete
  nodegate upgrade --to v1.34.3 --ssh-secret node-ssh --ssh-user ubuntu
  nodegate upgrade -f upgrade.yaml --yes --wait=false`,
		Args:              versionGoesInAFlag,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run, err := flags.build(a)
			if err != nil {
				return err
			}
			if run.Spec.Version == "" {
				return errors.New("name the version: --to v1.34.3, for example")
			}
			name := strings.Trim(notForNames.ReplaceAllString(strings.ToLower(string(run.Spec.Version)), "-"), "-")
			return a.startRun(cmd.Context(), run, name, &flags)
		},
	}
	flags.add(cmd)
	flags.addUpgrade(cmd)
	return a.withOutputFlag(cmd)
}
