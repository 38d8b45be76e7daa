package host

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func FuzzTask(f *testing.F) {
	f.Add(`{"id":"a","timeout":"1m","probe":{"versions":["v1.34"],"sentinelCommand":["$(a)"]}}`)
	f.Add(`{"id":"a.b","timeout":"45m","ssh":{"address":"node"},"upgrade":{"version":"v1.34.3","applyFlags":["--v=2"]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		task, err := ParseTask([]byte(text))
		if err != nil {
			return
		}
		g := NewWithT(t)
		g.Expect(task.ID).NotTo(Or(ContainSubstring("/"), HavePrefix(".")), "an ID names a directory")
		g.Expect(task.Encode()).NotTo(ContainSubstring("$"))
		again, err := ParseTask([]byte(task.Encode()))
		g.Expect(again.Encode(), err).To(Equal(task.Encode()))
	})
}

func FuzzReport(f *testing.F) {
	f.Add(`{"error":"kubeadm failed","output":"https://user:password@example.com/"}`, uint8(200))
	f.Add(`{"facts":{"packages":[{"wanted":"v1.34","error":"none"}],"findings":[{"message":"é","blocks":true}]}}`, uint8(100))
	f.Fuzz(func(t *testing.T, message string, repeats uint8) {
		report, err := ParseReport(message)
		if err != nil {
			return
		}
		report.Output = strings.Repeat(report.Output, int(repeats))
		if report.Facts != nil {
			report.Facts.Findings = slices.Repeat(report.Facts.Findings, int(repeats))
		}
		g := NewWithT(t)
		if stored := roundTrip(g, report); report.Error != "" {
			g.Expect(stored.Error).NotTo(BeEmpty(), "a failure must not become a success")
		}
	})
}

func FuzzKubeadmConfig(f *testing.F) {
	f.Add("kind: ClusterConfiguration\n---\nkind: UpgradeConfiguration\nnode: {ignorePreflightErrors: [all], etcdUpgrade: false}\n", "--skip-phases addon -v")
	f.Fuzz(func(t *testing.T, config, flags string) {
		g, upgrade := NewWithT(t), Upgrade{NodeFlags: append(strings.Fields(flags), "--patches=/mine")}
		before := upgrade.Arguments()
		upgrade.AddConfig([]byte(config))
		g.Expect(upgrade.Flags().Last("patches")).To(Equal("/mine"), "the last flag wins, also over the file")
		g.Expect(upgrade.Arguments()).To(Equal(before))
	})
}
