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
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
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

func notReady(n *corev1.Node) { n.Status.Conditions = nil }
func again(n *corev1.Node)    { n.UID += "-again" }

func at(version string) func(*corev1.Node) {
	return func(n *corev1.Node) { n.Status.NodeInfo.KubeletVersion = version }
}

func replacing(uid string) func(*corev1.Node) {
	return func(n *corev1.Node) { n.Annotations = map[string]string{"nodegate.dev/replaces": uid} }
}

func booted(id string) func(*corev1.Node) {
	return func(n *corev1.Node) { n.Status.NodeInfo.BootID = id }
}

func step(name string, phase corev1.PodPhase) change {
	pod := &corev1.Pod{ObjectMeta: named(name), Status: corev1.PodStatus{Phase: phase}}
	pod.Labels["nodegate.dev/step"] = "upgrade"
	return change{object: pod}
}

func podOfJob(name string, job types.UID) change {
	c := step(name, corev1.PodRunning)
	c.object.SetOwnerReferences([]metav1.OwnerReference{{Kind: "Job", UID: job, Controller: new(true)}})
	return c
}

func terminating(c change) change {
	c.object.SetDeletionTimestamp(new(metav1.Now()))
	return c
}

func hook(name string) change {
	c := step(name, corev1.PodRunning)
	pod, _ := c.object.(*corev1.Pod)
	pod.Spec.Containers = []corev1.Container{{Env: []corev1.EnvVar{{Name: "NODEGATE_HOOK", Value: name}}}}
	return c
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

func status(phase, message string, edits ...func(*run)) change {
	r := &run{ObjectMeta: named("run"), Status: runStatus{Phase: phase, Reason: phase, Message: message}}
	r.Status.Plan.Complete = true
	for _, edit := range edits {
		edit(r)
	}
	return change{object: r}
}

func running(edits ...func(*run)) change { return status("Running", "working", edits...) }

func workingOn(name, step string) func(*run) {
	node := activeNode{Name: name, UID: types.UID(name)}
	node.Step.Name = step
	return func(r *run) { r.Status.Active = append(r.Status.Active, node) }
}

func unverified(r *run) { r.Status.Unverified = []activeNode{{Name: "a"}} }

// unseenOn begins an unseen fault, and gone(unseenOn) ends it.
func unseenOn(node string) change {
	fault := &unseenFault{ObjectMeta: named("unseen")}
	fault.Data.Node = node
	return change{object: fault}
}

// cases are histories that follow the creation of cp-1, cp-2, a and b.
type cases map[string]struct {
	history []change
	// broken is empty if no rule is.
	broken Rule
}

func (tests cases) judge(t *testing.T) {
	t.Helper()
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

func TestEachClauseTellsABreachFromItsNearestInnocent(t *testing.T) {
	gate := change{object: &corev1.ConfigMap{ObjectMeta: named("gate")}}
	ended, operator := status("Succeeded", "done"), metav1.OwnerReference{Kind: "Database"}
	up, second, down := replica("db-0", corev1.ConditionTrue), replica("db-1", corev1.ConditionTrue), replica("db-1", corev1.ConditionFalse)
	surged := change{object: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: map[string]string{"nodegate.dev/surge": ""}}}}
	cases{
		"a full budget":                  {[]change{node("a", cordoned), node("b", cordoned), node("a"), node("b")}, ""},
		"past the budget":                {[]change{node("a", cordoned), node("b", cordoned), node("cp-1", cordoned), node("a"), node("b"), node("cp-1")}, Budget},
		"two control planes":             {[]change{node("cp-1", cordoned), node("cp-2", cordoned), node("cp-1"), node("cp-2")}, Budget},
		"chosen before closing":          {[]change{running(workingOn("a", "gates")), gate, node("a", cordoned), node("a"), ended}, ""},
		"chosen after closing":           {[]change{gate, running(workingOn("a", "gates")), node("a", cordoned), node("a"), ended}, Gates},
		"chosen after opening":           {[]change{gate, gone(gate), node("a", cordoned), node("a")}, ""},
		"a worker last":                  {[]change{node("cp-1", upgraded), node("cp-2", upgraded), node("a", upgraded)}, ""},
		"a worker ahead":                 {[]change{node("cp-1", upgraded), node("a", upgraded)}, Order},
		"a worker that joins ahead":      {[]change{node("cp-1", upgraded), node("c", upgraded)}, Order},
		"two minors in turn":             {[]change{node("cp-1", upgraded), node("cp-1", at("v1.35.0"))}, ""},
		"two minors at once":             {[]change{node("cp-1", at("v1.35.0"))}, Order},
		"two hooks at once":              {[]change{hook("x"), hook("y")}, ""},
		"one reboot":                     {[]change{node("a", booted("1")), node("a", booted("1"))}, ""},
		"two reboots":                    {[]change{node("a", booted("1")), node("a", booted("2"))}, Order},
		"a step again":                   {[]change{step("x", corev1.PodRunning), step("x", corev1.PodFailed), step("y", corev1.PodPending)}, ""},
		"a step twice at once":           {[]change{step("x", corev1.PodRunning), step("y", corev1.PodPending)}, Order},
		"a Job's duplicate pod":          {[]change{podOfJob("x", "j"), podOfJob("y", "j")}, ""},
		"pods of two Jobs":               {[]change{podOfJob("x", "j"), podOfJob("y", "k")}, Order},
		"beside a terminating pod":       {[]change{terminating(podOfJob("x", "j")), podOfJob("y", "j")}, Order},
		"within a guard":                 {[]change{oneMustStay(operator), up, second, gone(up)}, ""},
		"lost with its node":             {[]change{oneMustStay(operator), up, gone(node("a")), gone(up)}, ""},
		"past a guard":                   {[]change{oneMustStay(operator), up, gone(up)}, Pods},
		"past a tight budget":            {[]change{oneMustStay(), up, gone(up)}, ""},
		"past a degraded budget":         {[]change{oneMustStay(), up, down, gone(up)}, Pods},
		"a wait with its cause":          {[]change{status("Waiting", "a gate"), ended}, ""},
		"a silent wait":                  {[]change{status("Waiting", ""), ended}, Ending},
		"no end":                         {[]change{status("Waiting", "a gate")}, Ending},
		"a cordon left":                  {[]change{node("a", cordoned), ended}, Ending},
		"an unverified node named":       {[]change{node("a", cordoned), status("Aborted", "a stays out", unverified)}, ""},
		"an unverified node only listed": {[]change{node("a", cordoned), status("Aborted", "over", unverified)}, Ending},
		"a cordon only named":            {[]change{node("a", cordoned), status("Aborted", "a stays out")}, Ending},
		"an unverified node tainted":     {[]change{node("a", cordoned, tainted), status("Aborted", "a stays out", unverified)}, Ending},
		"a replacement in waiting":       {[]change{node("c", replacing("a")), ended}, ""},
		"a replacement's mark left":      {[]change{node("c", replacing("a")), gone(node("a")), ended}, Ending},
		"a taint left":                   {[]change{node("a", tainted), ended}, Ending},
		"a surge left":                   {[]change{surged, ended}, Ending},
		"a Job left":                     {[]change{{object: &batchv1.Job{}}, ended}, Ending},
		"a workload left parked":         {[]change{{object: &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(0))}}}, ended}, Ending},
	}.judge(t)
}

func TestItSharesNoCodeWithTheProduct(t *testing.T) {
	g := NewWithT(t)
	self, err := build.ImportDir(".", 0)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(self.Imports).To(And(ContainElement("k8s.io/client-go/dynamic"), Not(ContainElement(ContainSubstring("nodegate")))))
}
