package upgrader

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
)

func TestANodeSetHoldsExactlyWhatWasAdded(t *testing.T) {
	g := NewWithT(t)
	uid := func(i int) types.UID { return types.UID(fmt.Sprint("uid-", i)) }
	var set nodeSet
	for i := range 600 {
		set = nodeSet(set.with(uid(i % 500 * 2)))
	}
	g.Expect(set.size()).To(Equal(500))
	for i := range 1000 {
		g.Expect(set.has(uid(i))).To(Equal(i%2 == 0), "%s", uid(i))
	}
}

// A run under way must open in later releases.
func TestTheStoredFormOfANodeSet(t *testing.T) {
	NewWithT(t).Expect(nodeSet(nodeSet("").with("a")).with("b")).To(Equal("PiPoFgA5WUoypeBEsobvco"))
}
