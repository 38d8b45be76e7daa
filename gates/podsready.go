package gates

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// PodsReady is closed while a selected pod is not Ready, or a DaemonSet of such
// pods lacks one. The target and nodes in admitted maintenance are left out, as
// are pods that have ended or are being deleted.
type PodsReady struct {
	// Namespace is where the pods are. The default is every namespace.
	Namespace string `json:"namespace,omitempty"`
	// Selector is a label selector for the pods.
	Selector Selector `json:"selector,omitzero"`
}

func (g *PodsReady) validate(at field) { validatePodScope(at, g.Namespace, g.Selector) }

func (g *PodsReady) scope() podScope { return podScope{g.Namespace, g.Selector.String()} }

func (g *PodsReady) digest(v *view) reading {
	pods := slices.DeleteFunc(slices.Clone(v.pods), func(pod *corev1.Pod) bool { return hasEnded(pod) || pod.DeletionTimestamp != nil })
	var unready []obstacle
	for _, pod := range pods {
		if !isPodReady(pod) {
			found := obstacle{node: pod.Spec.NodeName, text: pod.Namespace + "/" + pod.Name + " is not Ready"}
			if !isDaemon(pod) {
				found.workload = WorkloadOf(pod.Namespace, pod.Name)
			}
			unready = append(unready, found)
		}
	}
	summary := fmt.Sprintf("%d of %s Ready", len(pods)-len(unready), count(len(pods), "pod"))
	for _, set := range v.daemonSets {
		if g.Selector.Matches(set.Spec.Template.Labels) {
			unready = append(unready, missingPods(set, pods, v.nodes)...)
		}
	}
	if len(pods) == 0 && len(unready) == 0 {
		return unreadable("there is no pod %s", g.scope())
	}
	unready = slices.DeleteFunc(unready, func(o obstacle) bool { return isIgnored(findNode(v.nodes, o.node)) })
	var about subjects
	for _, o := range unready {
		if o.workload == "" && o.node != "" {
			about.count(nodeSubject + o.node)
		} else {
			about.count(o.workload)
		}
	}
	return reading{Summary: summary, Obstacles: groupObstacles(unready, spareGroups), Subjects: about.obstacles}
}

// isDaemon relies on trimPod, which keeps no other owner.
func isDaemon(pod *corev1.Pod) bool { return len(pod.OwnerReferences) > 0 }

func (g *PodsReady) judge(r *reading, q *question) finding {
	if unready, examples := r.Obstacles.without(q.target, q.Slots); unready > 0 {
		return found(Closed, "%s", listSome(examples, unready))
	}
	return found(Open, "%s", r.Summary)
}

// missingPods trusts the DaemonSet's status for how many pods it lacks, and
// works out on which nodes, so that those in maintenance can be left out.
func missingPods(set *appsv1.DaemonSet, pods []*corev1.Pod, nodes []*corev1.Node) []obstacle {
	served := map[string]bool{}
	for _, pod := range pods {
		if pod.Namespace == set.Namespace && isDaemon(pod) && pod.OwnerReferences[0].Name == set.Name {
			served[pod.Spec.NodeName] = true
		}
	}
	lacking := int(set.Status.DesiredNumberScheduled+set.Status.NumberMisscheduled) - len(served)
	if lacking <= 0 {
		return nil
	}
	name := "DaemonSet " + set.Namespace + "/" + set.Name
	var missing []obstacle
	wants := daemonSetWants(&set.Spec.Template.Spec)
	for _, node := range nodes {
		if !served[node.Name] && wants(node) {
			missing = append(missing, obstacle{node: node.Name, text: name + " has no pod on " + node.Name})
		}
	}
	if len(missing) < lacking {
		return []obstacle{{text: name + " lacks " + count(lacking, "pod")}}
	}
	return missing
}

func daemonSetWants(spec *corev1.PodSpec) func(*corev1.Node) bool {
	affinity := nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity)
	// The DaemonSet controller adds tolerations for the node lifecycle's taints.
	repels := func(taint *corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	}
	return func(node *corev1.Node) bool {
		matches, err := affinity.Match(node)
		_, repelled := schedulinghelpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, spec.Tolerations, repels, true)
		return err == nil && matches && !repelled
	}
}

// trimDaemonSet keeps only what tells where a DaemonSet should have pods.
func trimDaemonSet(set *appsv1.DaemonSet) *appsv1.DaemonSet {
	template := &set.Spec.Template
	trimmed := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name}}
	trimmed.Spec.Template.Labels = template.Labels
	trimmed.Spec.Template.Spec = corev1.PodSpec{
		NodeSelector: template.Spec.NodeSelector, Affinity: template.Spec.Affinity, Tolerations: template.Spec.Tolerations,
	}
	trimmed.Status.DesiredNumberScheduled = set.Status.DesiredNumberScheduled
	trimmed.Status.NumberMisscheduled = set.Status.NumberMisscheduled
	return trimmed
}
