package observer

import (
	"go/build"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{}}
}

func gone(c change) change {
	c.deleted = true
	return c
}

func node(name string, edits ...func(*corev1.Node)) change {
	n := &corev1.Node{ObjectMeta: named(name)}
	n.Status.NodeInfo.KubeletVersion = "v1.33.4"
	if strings.HasPrefix(name, "cp") {
		n.Labels["node-role.kubernetes.io/control-plane"] = ""
	}
	for _, edit := range edits {
		edit(n)
	}
	return change{object: n}
}

func cordoned(n *corev1.Node) { n.Spec.Unschedulable = true }
func upgraded(n *corev1.Node) { n.Status.NodeInfo.KubeletVersion = "v1.34.3" }
func tainted(n *corev1.Node)  { n.Spec.Taints = []corev1.Taint{{Key: "nodegate.dev/outdated"}} }

func booted(id string) func(*corev1.Node) {
	return func(n *corev1.Node) { n.Status.NodeInfo.BootID = id }
}

func step(name string, phase corev1.PodPhase) change {
	pod := &corev1.Pod{ObjectMeta: named(name), Status: corev1.PodStatus{Phase: phase}}
	pod.Labels["nodegate.dev/step"] = "upgrade"
	return change{object: pod}
}

func replica(name string, ready corev1.ConditionStatus) change {
	pod := &corev1.Pod{ObjectMeta: named(name), Spec: corev1.PodSpec{NodeName: "a"}}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
	return change{object: pod}
}

func oneMustStay(owners ...metav1.OwnerReference) change {
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: named("budget")}
	budget.OwnerReferences, budget.Spec.Selector, budget.Spec.MinAvailable = owners, &metav1.LabelSelector{}, new(intstr.FromInt32(1))
	return change{object: budget}
}

func status(phase, message string, active ...activeNode) change {
	return change{object: &run{ObjectMeta: named("run"), Status: runStatus{Phase: phase, Reason: phase, Message: message, Active: active}}}
}

func TestEachClauseTellsABreachFromItsNearestInnocent(t *testing.T) {
	gate := change{object: &corev1.ConfigMap{ObjectMeta: named("gate")}}
	ended, operator := status("Succeeded", "done"), metav1.OwnerReference{Kind: "Database"}
	up, second, down := replica("db-0", corev1.ConditionTrue), replica("db-1", corev1.ConditionTrue), replica("db-1", corev1.ConditionFalse)
	surged := change{object: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: map[string]string{"nodegate.dev/surge": ""}}}}
	tests := map[string]struct {
		history []change
		// broken is empty if no rule is.
		broken Rule
	}{
		"a full budget":          {[]change{node("a", cordoned), node("b", cordoned), node("a"), node("b")}, ""},
		"past the budget":        {[]change{node("a", cordoned), node("b", cordoned), node("cp-1", cordoned), node("a"), node("b"), node("cp-1")}, Budget},
		"two control planes":     {[]change{node("cp-1", cordoned), node("cp-2", cordoned), node("cp-1"), node("cp-2")}, Budget},
		"chosen before closing":  {[]change{status("Running", "a", activeNode{"a"}), gate, node("a", cordoned), node("a"), ended}, ""},
		"chosen after closing":   {[]change{gate, status("Running", "a", activeNode{"a"}), node("a", cordoned), node("a"), ended}, Gates},
		"chosen after opening":   {[]change{gate, gone(gate), node("a", cordoned), node("a")}, ""},
		"a worker last":          {[]change{node("cp-1", upgraded), node("cp-2", upgraded), node("a", upgraded)}, ""},
		"a worker ahead":         {[]change{node("cp-1", upgraded), node("a", upgraded)}, Order},
		"one reboot":             {[]change{node("a", booted("1")), node("a", booted("1"))}, ""},
		"two reboots":            {[]change{node("a", booted("1")), node("a", booted("2"))}, Order},
		"a step again":           {[]change{step("x", corev1.PodRunning), step("x", corev1.PodFailed), step("y", corev1.PodPending)}, ""},
		"a step twice at once":   {[]change{step("x", corev1.PodRunning), step("y", corev1.PodPending)}, Order},
		"within a guard":         {[]change{oneMustStay(operator), up, second, gone(up)}, ""},
		"lost with its node":     {[]change{oneMustStay(operator), up, gone(node("a")), gone(up)}, ""},
		"past a guard":           {[]change{oneMustStay(operator), up, gone(up)}, Pods},
		"past a tight budget":    {[]change{oneMustStay(), up, gone(up)}, ""},
		"past a degraded budget": {[]change{oneMustStay(), up, down, gone(up)}, Pods},
		"a wait with its cause":  {[]change{status("Waiting", "a gate"), ended}, ""},
		"a silent wait":          {[]change{status("Waiting", ""), ended}, Ending},
		"no end":                 {[]change{status("Waiting", "a gate")}, Ending},
		"a cordon left":          {[]change{node("a", cordoned), ended}, Ending},
		"a taint left":           {[]change{node("a", tainted), ended}, Ending},
		"a surge left":           {[]change{surged, ended}, Ending},
		"a Job left":             {[]change{{object: &batchv1.Job{}}, ended}, Ending},
		"a workload left parked": {[]change{{object: &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(0))}}}, ended}, Ending},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			found := judge(append([]change{node("cp-1"), node("cp-2"), node("a"), node("b")}, test.history...), 2)
			if test.broken == "" {
				NewWithT(t).Expect(found).To(BeEmpty())
			} else {
				NewWithT(t).Expect(found).To(ConsistOf(HaveField("Rule", test.broken)))
			}
		})
	}
}

func TestItSharesNoCodeWithTheProduct(t *testing.T) {
	g := NewWithT(t)
	self, err := build.ImportDir(".", 0)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(self.Imports).To(And(ContainElement("k8s.io/client-go/dynamic"), Not(ContainElement(ContainSubstring("nodegate")))))
}
