package policytest

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

const mergesItself = "&a {<<: *a, apiVersion: v1, kind: Node, metadata: {name: a}}"

func objectsFrom(t *testing.T, text string) ([]object, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "objects.yaml")
	NewWithT(t).Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
	return readObjects(path)
}

func TestAnObjectThatMergesItselfIsAnError(t *testing.T) {
	NewWithT(t).Expect(objectsFrom(t, mergesItself)).Error().To(MatchError(ContainSubstring("contains itself")))
}

func FuzzObjects(f *testing.F) {
	f.Add(read(f, "testdata/cluster.yaml"))
	f.Add(mergesItself)
	f.Add("x: &all [{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {since: 2027-01-04}}}]\nkind: List\nitems: *all")
	f.Fuzz(func(t *testing.T, text string) {
		g := NewWithT(t)
		objects, _ := objectsFrom(t, text)
		for _, o := range objects {
			_, isKnown := typedKinds[o.key.kind]
			g.Expect(o.typed != nil).To(Equal(isKnown))
			g.Expect(o.GetName()).To(And(Not(BeEmpty()), Equal(o.key.name)))
			g.Expect(o.DeepCopy()).To(Equal(o.Unstructured)) // It panics on any value that no server would send.
		}
	})
}
