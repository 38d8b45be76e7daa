package rehearsal

import (
	"testing"

	. "github.com/onsi/gomega"
)

func FuzzDryRun(f *testing.F) {
	f.Add("[dryrun] Would write file \"/a\" with content:\nspec: {containers: [{name: etcd, command: [etcd, --a=1, --b, c]}]}\n[upgrade] Done\n")
	f.Fuzz(func(t *testing.T, output string) {
		g := NewWithT(t)
		for _, content := range parseDryRun(output) {
			g.Expect(output).To(ContainSubstring(content))
			g.Expect(content).NotTo(ContainSubstring("\n["))
			written := fieldsOf(content)
			g.Expect(edits(written, nil, written, true)).To(BeEmpty(), "what kubeadm would write is no edit")
		}
	})
}

func FuzzEtcdImage(f *testing.F) {
	for _, image := range []string{"example.com/etcd:3.6.4-0", "example.com/etcd:latest", "example.com/etcd:03.5.1", "example.com/etcd:3.5.99999999999999999999"} {
		f.Add(image)
	}
	f.Fuzz(func(t *testing.T, image string) {
		if found := etcdVersionIn(image); found != nil {
			NewWithT(t).Expect(found.Components()).To(HaveLen(3))
		}
	})
}
