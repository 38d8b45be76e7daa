package observer

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Rule is a promise that holds whatever goes wrong.
type Rule string

// The five rules.
const (
	Budget Rule = "no admission exceeds the budget or takes out a second control plane"
	Gates  Rule = "no maintenance begins while a gate is not open"
	Order  Rule = "no worker is ahead of the control plane, no node is rebooted twice, and no step runs twice at once"
	Pods   Rule = "no guarded or degraded pod is removed past its budget"
	Ending Rule = "each run ends or says what it waits for, and leaves nothing behind"
)

// Violation is one breach of a rule.
type Violation struct {
	Rule Rule
	// Revision is etcd's, at the change that broke the rule.
	Revision uint64
	Detail   string
}

// run is what the rules read of a ClusterUpgrade.
type run struct {
	metav1.ObjectMeta `json:"metadata"`

	Status runStatus `json:"status"`
}

type runStatus struct {
	Phase   string       `json:"phase"`
	Reason  string       `json:"reason"`
	Message string       `json:"message"`
	Active  []activeNode `json:"active"`
}

type activeNode struct {
	Name string `json:"name"`
}

// world is the cluster at one point of its history.
type world struct {
	budget   int
	revision uint64
	objects  map[types.UID]metav1.Object
	reboots  map[types.UID]int
	// underWay names the nodes that had been chosen when a gate closed. It is nil while all are open.
	underWay   map[string]bool
	violations []Violation
}

func judge(history []change, budget int) []Violation {
	w := &world{budget: budget, objects: map[types.UID]metav1.Object{}, reboots: map[types.UID]int{}}
	for _, c := range history {
		w.revision = c.revision
		w.check(c)
		if w.objects[c.object.GetUID()] = c.object; c.deleted {
			delete(w.objects, c.object.GetUID())
		}
	}
	w.checkEnding()
	return w.violations
}

// check judges a change against the world just before it.
func (w *world) check(c change) {
	before := w.objects[c.object.GetUID()]
	switch after := c.object.(type) {
	case *corev1.Node:
		if before, known := before.(*corev1.Node); known && !c.deleted {
			w.checkNode(before, after)
		}
	case *corev1.Pod:
		switch before, known := before.(*corev1.Pod); {
		case !known && !c.deleted:
			w.checkNewPod(after)
		case known && serves(before) && (c.deleted || after.DeletionTimestamp != nil):
			w.checkRemoval(before)
		}
	case *corev1.ConfigMap:
		w.trackGate(!c.deleted)
	case *run:
		w.checkStatus(after)
	}
}

func (w *world) violate(rule Rule, format string, args ...any) {
	w.violations = append(w.violations, Violation{Rule: rule, Revision: w.revision, Detail: fmt.Sprintf(format, args...)})
}

// all lists the objects of one kind.
func all[T metav1.Object](w *world) []T {
	var found []T
	for _, object := range w.objects {
		if object, is := object.(T); is {
			found = append(found, object)
		}
	}
	return found
}

func isControlPlane(node *corev1.Node) bool {
	_, is := node.Labels["node-role.kubernetes.io/control-plane"]
	return is
}

func serves(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
