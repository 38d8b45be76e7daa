package watchcache_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"

	"github.com/nodegate/nodegate/gates/internal/watchcache"
)

func TestAListHasTheNewestObjectsInOrderAndIsNeverChangedAfterwards(t *testing.T) {
	g, random := NewWithT(t), rand.New(rand.NewPCG(1, 1))
	var unused typedcorev1.NodeInterface
	cache := watchcache.New(watchcache.Options{Clock: clock.RealClock{}}, "nodes", unused, watchcache.Selector{}, func(node *corev1.Node) *corev1.Node { return node })
	g.Expect(cache.Replace(nil, "")).To(Succeed())
	stored := map[string]*corev1.Node{}
	var last, lastWanted []*corev1.Node
	for version := range 2000 {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(random.IntN(8)), ResourceVersion: fmt.Sprint(version)}}
		if random.IntN(8) == 0 {
			delete(stored, node.Name)
			g.Expect(cache.Delete(node)).To(Succeed())
		} else {
			stored[node.Name] = node
			g.Expect(cache.Update(node)).To(Succeed())
		}
		if random.IntN(3) > 0 {
			continue
		}
		g.Expect(slices.Equal(last, lastWanted)).To(BeTrue())
		last, _ = cache.List(time.Now())
		lastWanted = nil
		for _, name := range slices.Sorted(maps.Keys(stored)) {
			lastWanted = append(lastWanted, stored[name])
		}
		g.Expect(slices.Equal(last, lastWanted)).To(BeTrue(), "at version %d", version)
	}
}
