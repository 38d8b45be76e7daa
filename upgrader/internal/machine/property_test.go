package machine

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/test/diagram"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
)

var seeds = flag.Int("seeds", 100, "how many random runs to play")

// TestWholeRuns plays seeded runs with kills, failed requests, failed Jobs, freezes, sick and lost nodes, and
// people's commands. The world objects to each unsafe action as it is asked. Once the trouble stops, every run must end.
func TestWholeRuns(t *testing.T) {
	drawn := diagram.Unlabelled(t, "A run")
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			w := randomWorld(t, random)
			w.dies = func() bool { return random.IntN(60) == 0 }
			w.intercept = func(action *Action) (Report, bool) {
				if random.IntN(2) == 0 || action.Kind.EndsPassOnError() {
					return Report{Err: errors.New("no route")}, random.IntN(40) == 0
				}
				return Report{Outcome: broken}, random.IntN(60) == 0
			}
			for i := 0; i < 200 && !w.run.Status.Phase.Ended(); i++ {
				w.disturb(random)
				w.onePass()
				w.checkActive()
			}
			w.dies, w.intercept = nil, nil
			w.until(func() bool { w.mend(); return w.run.Status.Phase.Ended() })
			w.checkEnd()
			NewWithT(t).Expect(drawn).To(ContainElements(w.phases.UnsortedList()))
		})
	}
}

var randomNodes = []string{"cp1", "cp2", "a", "b", "c", "d"}

func randomWorld(t *testing.T, random *rand.Rand) *world {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	return newWorld(t, "{"+
		pick("reboot: Always", "version: v1.33.4", "version: v1.34.3, via: [v1.33.4], reboot: Always")+
		pick("", ", pools: [{name: canary, selector: {matchLabels: {name: b}}, soak: 1m, approval: true}, {name: rest, selector: {}, maxUnavailable: 2}]")+
		pick("", ", hooks: [{name: s, when: BeforeRun, "+hook+"}, {name: after, when: AfterNode, always: true, "+hook+"}, {name: c, when: AfterRun, always: true, "+hook+"}]")+
		"}", randomNodes...)
}

func (w *world) disturb(random *rand.Rand) {
	node := randomNodes[random.IntN(len(randomNodes))]
	switch random.IntN(70) {
	case 0:
		w.frozen = true
	case 1:
		w.command(runstate.Pause)
	case 2:
		w.skip(node)
	case 3:
		w.setReady(node, corev1.ConditionFalse)
	case 4:
		w.setCordon(node, false)
	case 5:
		if w.nodes[node] != nil && slices.Contains(runstate.Names(w.run.Status.Active), node) {
			w.add(node, w.nodes[node].Status.NodeInfo.KubeletVersion)
		}
	case 6:
		if random.IntN(4) == 0 {
			w.command(runstate.Abort)
		}
	case 7, 8, 9, 10, 11, 12, 13, 14, 15, 16:
		w.mend()
	}
}

// mend does what an attentive operator would.
func (w *world) mend() {
	w.frozen, w.run.Spec.Paused = false, false
	for name := range w.nodes {
		w.setReady(name, corev1.ConditionTrue)
	}
	// Neither command may have anything to do.
	_, _ = runstate.Resume(w.run)
	_, _ = runstate.Retry("")(w.run)
}

func (w *world) checkActive() {
	g, active := NewWithT(w.t), w.run.Status.Active
	g.Expect(len(active)).To(BeNumerically("<=", 2))
	if len(active) == 2 {
		g.Expect(active).To(HaveEach(HaveField("Pool", "rest")), "only that pool has room for two")
	}
	for name, node := range w.nodes {
		known := slices.Contains(runstate.Names(slices.Concat(active, w.run.Status.Unverified)), name)
		g.Expect(!node.Spec.Unschedulable || known || len(w.run.Status.Notes) > 0).To(BeTrue(), "%s is cordoned and forgotten", name)
	}
}

func (w *world) checkEnd() {
	g, status := NewWithT(w.t), &w.run.Status
	g.Expect(status.Active).To(BeEmpty())
	g.Expect(w.run.Spec.Abort).To(Equal(status.Phase == v1alpha1.PhaseAborted))
	if w.run.Spec.Abort {
		return
	}
	g.Expect(status.Unverified).To(BeEmpty())
	for name, node := range w.nodes {
		g.Expect(cluster.NodeFaults(node, string(w.run.Spec.Version))).To(BeEmpty(), name)
		if w.run.Spec.Reboot == v1alpha1.RebootAlways {
			g.Expect(w.reboots[name]).To(BeNumerically(">", 0), "%s was not rebooted", name)
		}
	}
}
