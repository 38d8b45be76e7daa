package staticpod_test

import (
	"os"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/internal/host/staticpod"
	"github.com/nodegate/nodegate/internal/host/system"
)

// Whatever a manifest holds, a copy of it never makes a stray of the original, and a hidden copy is none.
func FuzzManifest(f *testing.F) {
	f.Add("kind: Pod\nmetadata: {name: etcd, namespace: kube-system}\nspec: {containers: [{image: etcd, command: [etcd, --data-dir, /d]}]}")
	f.Add("\ufeff{\"kind\": \"Pod\", \"metadata\": {\"name\": \"kube-vip\"}}\r\n")
	f.Add("kind: Pod\nspec: &a {containers: [*a]}")
	machine, original := system.Machine{Root: f.TempDir()}, staticpod.Path(staticpod.Etcd)
	NewWithT(f).Expect(os.MkdirAll(machine.Path(staticpod.Directory), 0o700)).To(Succeed())
	f.Fuzz(func(t *testing.T, text string) {
		g, hidden := NewWithT(t), staticpod.Directory+"/.etcd.yaml.swp"
		for _, name := range []string{original, original + ".bak", hidden} {
			g.Expect(os.WriteFile(machine.Path(name), []byte(text), 0o600)).To(Succeed())
		}
		if _, err := staticpod.Read(machine, staticpod.Etcd); err != nil {
			g.Expect(err).To(MatchError(ContainSubstring(original)))
		}
		strays, err := staticpod.Strays(machine)
		g.Expect(err).NotTo(HaveOccurred())
		for _, stray := range strays {
			g.Expect(stray.Path).NotTo(Equal(hidden))
			if stray.Path == original {
				g.Expect(staticpod.Kubeadms[1:]).To(ContainElement(stray.Pod), "only another of kubeadm's pods is out of place there")
			}
		}
	})
}
