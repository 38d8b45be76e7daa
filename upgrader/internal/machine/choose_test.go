package machine

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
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
	nodes := readyNodes("dead", "frozen", "free")
	nodes[0].Status.Conditions = nil
	node, _ := choose(nodes, func(node *corev1.Node) gates.Verdict { return gates.Verdict{Allowed: node.Name != "frozen"} }, noon)
	NewWithT(t).Expect(node.Name).To(Equal("free"))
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
