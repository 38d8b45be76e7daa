package webhook

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/gates"
)

func TestWhoseDrainOfACordonedNodeIsJudged(t *testing.T) {
	by := func(user string, operation gates.Operation) []gates.Claim {
		return []gates.Claim{{Actor: gates.Actor{User: user}, Operation: operation}}
	}
	alice := by("alice", gates.OperationCordon)
	marked := corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "karpenter.sh/disrupted", Effect: corev1.TaintEffectNoSchedule}}}}
	draining := corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeDrainInProgress, Status: corev1.ConditionTrue}}}}
	for name, c := range map[string]struct {
		node   corev1.Node
		claims []gates.Claim
		judged bool
	}{
		"somebody else's cordon":   {claims: alice, judged: true},
		"their own":                {claims: by("bob", gates.OperationCordon)},
		"one that nobody saw":      {},
		"a run's":                  {claims: by("nodegate", gates.OperationUpgrade)},
		"a termination handler's":  {claims: by("system:serviceaccount:kube-system:aws-node-termination-handler", gates.OperationCordon)},
		"a machine that is to go":  {claims: alice, node: marked},
		"a drain that is underway": {claims: alice, node: draining},
	} {
		NewWithT(t).Expect(awaitsAnothersDrain(&c.node, c.claims, &gates.Actor{User: "bob"})).To(Equal(c.judged), name)
	}
}
