package observer

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
)

// Rule is a promise that holds whatever goes wrong.
type Rule string

// The rules.
const (
	Budget  Rule = "no admission exceeds the budget or takes out a second control plane"
	Gates   Rule = "no maintenance begins while a gate is not open"
	Order   Rule = "no worker is ahead of the control plane, no node skips a minor or is rebooted twice, and no step runs twice at once"
	Pods    Rule = "no guarded or degraded pod is removed past its budget"
	Ending  Rule = "each run ends or says what it waits for, and leaves nothing behind"
	Success Rule = "a run succeeds only with every selected node, or its replacement, Ready at the target"
	Loss    Rule = "no node is touched while another is lost"
	Hosts   Rule = "no host is touched under another's claim, or a freeze that came first"
	Surge   Rule = "a workload that is surged always has a Ready pod"
)

// Violation is one breach of a rule.
type Violation struct {
	Rule Rule
	// Revision is etcd's, at the change that broke the rule.
	Revision uint64
	Detail   string
}

// unseenFault is a ConfigMap labelled [Unseen].
type unseenFault struct {
	metav1.ObjectMeta `json:"metadata"`

	Data struct {
		Node string `json:"node"`
	} `json:"data"`
}

// world is the cluster at one point of its history.
type world struct {
	budget   int
	revision uint64
	objects  map[types.UID]metav1.Object
	reboots  map[types.UID]int
	// underWay names the nodes that had been chosen when a gate closed. It is nil while all are open.
	underWay map[string]bool
	// lost holds the nodes, by name, that a run has lost and no person has dealt with.
	lost map[string]loss
	// owed maps the name of each node that a run must still show Ready at the target to the node that it stands for.
	owed map[string]string
	// servedBefore holds, for each unseen fault, the pods that were Ready on its node when it struck.
	servedBefore map[types.UID][]*corev1.Pod
	// touched names the nodes whose host a run has begun to change, and has not finished with.
	touched    map[string]bool
	violations []Violation
}

func judge(history []change, budget int) []Violation {
	w := &world{
		budget: budget, objects: map[types.UID]metav1.Object{}, reboots: map[types.UID]int{},
		touched: map[string]bool{}, lost: map[string]loss{}, owed: map[string]string{}, servedBefore: map[types.UID][]*corev1.Pod{},
	}
	for _, c := range history {
		w.revision = c.revision
		w.check(c)
		if w.objects[c.object.GetUID()] = c.object; c.deleted {
			delete(w.objects, c.object.GetUID())
		}
		w.settleLosses()
		w.settleOwed()
	}
	w.checkEnding()
	return w.violations
}

// check judges a change against the world just before it.
func (w *world) check(c change) {
	before := w.objects[c.object.GetUID()]
	switch after := c.object.(type) {
	case *corev1.Node:
		switch before, known := before.(*corev1.Node); {
		case c.deleted:
			w.trackDeletion(after)
		case known:
			w.checkNode(before, after)
		default:
			w.checkSkew(after)
		}
	case *corev1.Pod:
		switch before, known := before.(*corev1.Pod); {
		case !known && !c.deleted:
			w.checkNewPod(after)
		case known && serves(before) && (c.deleted || after.DeletionTimestamp != nil) && w.node(before.Spec.NodeName) != nil:
			// A pod that went with its node was removed by nobody.
			w.checkRemoval(before)
			w.checkSurge(before)
		}
	case *batchv1.Job:
		if before == nil && !c.deleted {
			w.checkNewJob(after)
		}
	case *corev1.ConfigMap:
		w.trackGate(!c.deleted)
	case *unseenFault:
		w.trackUnseen(after, c.deleted)
	case *run:
		w.checkStatus(after)
		w.forgetFinishedHosts(after)
		if before, known := before.(*run); known && before.Status.Phase != succeeded && after.Status.Phase == succeeded {
			w.checkSuccess(after)
		}
	}
}

func (w *world) trackUnseen(fault *unseenFault, over bool) {
	if over {
		delete(w.servedBefore, fault.UID)
		return
	}
	w.servedBefore[fault.UID] = slices.DeleteFunc(all[*corev1.Pod](w), func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != fault.Data.Node || !serves(pod)
	})
}

// unseen reports whether a fault has struck the node since the controller could last read it.
func (w *world) unseen(node string) bool {
	return slices.ContainsFunc(all[*unseenFault](w), func(fault *unseenFault) bool { return fault.Data.Node == node })
}

// node is nil if no Node has the name.
func (w *world) node(name string) *corev1.Node {
	for _, node := range all[*corev1.Node](w) {
		if node.Name == name {
			return node
		}
	}
	return nil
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

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func release(node *corev1.Node) *version.Version {
	return version.MustParseGeneric(node.Status.NodeInfo.KubeletVersion)
}

func serves(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
