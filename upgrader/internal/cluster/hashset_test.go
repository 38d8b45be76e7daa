package cluster

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
)

func TestANodeSetHoldsExactlyWhatWasAdded(t *testing.T) {
	g := NewWithT(t)
	uid := func(i int) types.UID { return types.UID(fmt.Sprint("uid-", i)) }
	var set NodeSet
	for i := range 600 {
		set = NodeSet(set.With(uid(i % 500 * 2)))
	}
	g.Expect(set.Size()).To(Equal(500))
	for i := range 1000 {
		g.Expect(set.Has(uid(i))).To(Equal(i%2 == 0), "%s", uid(i))
	}
}

// A run under way must open in later releases.
func TestTheStoredFormOfANodeSet(t *testing.T) {
	NewWithT(t).Expect(NodeSet(NodeSet("").With("a")).With("b")).To(Equal("PiPoFgA5WUoypeBEsobvco"))
}
