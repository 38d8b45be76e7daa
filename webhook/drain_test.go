package webhook

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
)

func TestWhoseDrainOfACordonedNodeIsJudged(t *testing.T) {
	by := func(user string, operation gates.Operation) []gates.Claim {
		return []gates.Claim{{Actor: gates.Actor{User: user}, Operation: operation}}
	}
	alice := by("alice", gates.OperationCordon)
	marked := corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "karpenter.sh/disrupted", Effect: corev1.TaintEffectNoSchedule}}}}
	draining := corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeDrainInProgress, Status: corev1.ConditionTrue}}}}
	brokenIn := corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{kube.BreakGlassAnnotation: "bad DIMM"}}}
	for name, c := range map[string]struct {
		node   corev1.Node
		claims []gates.Claim
		judged bool
	}{
		"somebody else's cordon":         {claims: alice, judged: true},
		"their own":                      {claims: by("bob", gates.OperationCordon)},
		"one that nobody saw":            {judged: true},
		"a run's":                        {claims: by("nodegate", gates.OperationUpgrade), node: draining, judged: true},
		"a request's":                    {claims: by("alice", gates.OperationTake), judged: true},
		"a termination handler's":        {claims: by("system:serviceaccount:kube-system:aws-node-termination-handler", gates.OperationCordon)},
		"a machine that is to go":        {claims: alice, node: marked},
		"one that pods are leaving":      {claims: alice, node: draining, judged: true},
		"one by break-glass":             {node: brokenIn},
		"break-glass added to another's": {claims: alice, node: brokenIn, judged: true},
	} {
		c.node.Spec.Unschedulable = true
		NewWithT(t).Expect(isAnothersCordon(&c.node, c.claims, "bob")).To(Equal(c.judged), name)
	}
}

func TestOnlyWhatARunsDrainLeavesIsFreeToGo(t *testing.T) {
	g, plain, draining := NewWithT(t), &corev1.Pod{}, &corev1.Node{}
	tolerant := &corev1.Pod{Spec: corev1.PodSpec{Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}}
	drained := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeDrained, Status: corev1.ConditionTrue}}}}
	run, take := []gates.Claim{{Operation: gates.OperationUpgrade}}, []gates.Claim{{Operation: gates.OperationTake}}
	g.Expect(isLeftByRun(plain, drained, run)).To(BeTrue())
	g.Expect(isLeftByRun(tolerant, draining, run)).To(BeTrue())
	g.Expect(isLeftByRun(plain, draining, run)).To(BeFalse())
	g.Expect(isLeftByRun(tolerant, drained, take)).To(BeFalse())
}
