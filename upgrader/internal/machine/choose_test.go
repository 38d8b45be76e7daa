package machine

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/runstate"
)

func readyNodes(names ...string) []*corev1.Node {
	var nodes []*corev1.Node
	for _, name := range names {
		nodes = append(nodes, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		})
	}
	return nodes
}

func TestANodeThatIsHeldAloneLetsTheNextPass(t *testing.T) {
	node, _ := choose(readyNodes("frozen", "free"), func(node *corev1.Node) gates.Verdict { return gates.Verdict{Allowed: node.Name != "frozen"} }, noon)
	NewWithT(t).Expect(node.Name).To(Equal("free"))
}

func TestANodeThatIsNotReadyLetsTheNextPass(t *testing.T) {
	w := newWorld(t, upgrade, "dead", "free")
	w.setReady("dead", corev1.ConditionFalse)
	w.until(func() bool { return len(w.run.Status.Active) > 0 })
	NewWithT(t).Expect(runstate.Names(w.run.Status.Active)).To(Equal([]string{"free"}))
}

func TestGatesThatOpenDuringTheSearchKeepTheOrder(t *testing.T) {
	asked := 0
	node, _ := choose(readyNodes("a", "b", "c"), func(*corev1.Node) gates.Verdict {
		asked++
		return gates.Verdict{Allowed: asked > 1}
	}, noon)
	NewWithT(t).Expect(node.Name).To(Equal("a"))
}

func TestAWindowIsAnExpectedWaitAndAnAlertIsNot(t *testing.T) {
	g := NewWithT(t)
	for expected, reason := range map[bool]v1alpha1.Reason{true: v1alpha1.ReasonWindowOrSoak, false: v1alpha1.ReasonGatesClosed} {
		node, wait := choose(readyNodes("a"), func(*corev1.Node) gates.Verdict { return gates.Verdict{ExpectedWait: expected} }, noon)
		g.Expect(node).To(BeNil())
		g.Expect(wait.Reason).To(Equal(reason))
	}
}

const wholePool = "{reboot: Always, pools: [{name: all, selector: {}, maxUnavailable: 50}]}"

func TestNodesThatGoTogetherShareTheirWrites(t *testing.T) {
	alone, together := newWorld(t, wholePool, "a"), newWorld(t, wholePool, "a", "b", "c", "d", "e")
	alone.untilPhase(v1alpha1.PhaseSucceeded)
	together.untilPhase(v1alpha1.PhaseSucceeded)
	NewWithT(t).Expect(together.reboots).To(HaveLen(5))
	NewWithT(t).Expect(together.writes).To(Equal(alone.writes))
}

func TestNodesThatHaveYetToTakeTheirSlotsFillTheBudget(t *testing.T) {
	g, w := NewWithT(t), newWorld(t, wholePool, "a", "b", "c", "dead")
	w.setReady("dead", corev1.ConditionFalse)
	w.usePolicy("{apiVersion: nodegate.dev/v1alpha1, kind: Policy, gates: [{name: three, budget: {maxUnavailable: 3}}]}")
	w.until(func() bool { return len(w.run.Status.Active) > 0 })
	g.Expect(runstate.Names(w.run.Status.Active)).To(Equal([]string{"a", "b"}))
}

func TestASlowPassStoresWhatItHasDone(t *testing.T) {
	w := newWorld(t, wholePool, "a", "b")
	w.intercept = func(action *Action) (Report, bool) {
		switch {
		case action.Kind == Admit:
			w.now = w.now.Add(2 * storeEvery)
		case action.Kind == CheckNode && action.Node.Name == "b":
			return Report{Err: errors.New("the pass has run out of time")}, true
		}
		return Report{}, false
	}
	w.until(func() bool { return w.nodes["a"].Spec.Unschedulable })
}
