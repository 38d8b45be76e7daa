package gates

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/gates/internal/obstacle"
	"github.com/nodegate/nodegate/internal/decode"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/words"
)

func init() { register[*PodsReady](kindInfo{name: "podsReady"}) }

// PodsReady is closed while a selected pod is not Ready, or a DaemonSet of such
// pods lacks one. The target and nodes in admitted maintenance are left out, as
// are pods that have ended or are being deleted.
type PodsReady struct {
	// Namespace is where the pods are. The default is every namespace.
	Namespace string `json:"namespace,omitempty"`
	// Selector is a label selector for the pods.
	Selector Selector `json:"selector,omitzero"`
}

func (g *PodsReady) validate(at decode.Field) { validatePodScope(at, g.Namespace, g.Selector) }

func (g *PodsReady) scope() podScope { return podScope{g.Namespace, g.Selector.String()} }

func (g *PodsReady) daemonSetNamespace() string { return g.Namespace }

func (g *PodsReady) summarize(v *view) data {
	pods := slices.DeleteFunc(slices.Clone(v.pods), func(pod *corev1.Pod) bool { return kube.PodFinished(pod) || pod.DeletionTimestamp != nil })
	var unready []obstacle.Obstacle
	subjects := obstacle.NewSubjects()
	// What is about no workload that a drain can move is about its node.
	add := func(o obstacle.Obstacle, workload string) {
		if isIgnored(kube.NodeNamed(v.nodes, o.Node)) {
			return
		}
		if workload == "" && o.Node != "" {
			workload = obstacle.NodeSubject + o.Node
		}
		unready = append(unready, o)
		subjects.Add(obstacle.Obstacle{Node: workload})
	}
	ready, anyMissing := 0, false
	for _, pod := range pods {
		if kube.PodReady(pod) {
			ready++
			continue
		}
		workload := ""
		if !isDaemon(pod) {
			workload = WorkloadOf(pod.Namespace, pod.Name)
		}
		add(obstacle.Obstacle{Node: pod.Spec.NodeName, Text: pod.Namespace + "/" + pod.Name + " is not Ready"}, workload)
	}
	for _, set := range v.daemonSets {
		if g.Selector.Matches(set.Spec.Template.Labels) {
			for _, missing := range missingPods(set, pods, v.nodes) {
				add(missing, "")
				anyMissing = true
			}
		}
	}
	if len(pods) == 0 && !anyMissing {
		return unreadable("there is no pod %s", g.scope())
	}
	return data{
		Summary:   fmt.Sprintf("%d of %s Ready", ready, words.Count(len(pods), "pod")),
		Obstacles: obstacle.NewSet(unready, obstacle.SpareGroups), Subjects: subjects.Set,
	}
}

// isDaemon relies on trimPod, which keeps no other owner.
func isDaemon(pod *corev1.Pod) bool { return len(pod.OwnerReferences) > 0 }

func (g *PodsReady) evaluate(d *data, e *evaluation) Result {
	if unready, examples := d.Obstacles.Without(e.inMaintenance()); unready > 0 {
		return found(Closed, "%s", obstacle.List(examples, unready))
	}
	return found(Open, "%s", d.Summary)
}

// missingPods trusts the DaemonSet's status for how many pods it lacks, and
// works out on which nodes, so that those in maintenance can be left out.
func missingPods(set *appsv1.DaemonSet, pods []*corev1.Pod, nodes []*corev1.Node) []obstacle.Obstacle {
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
	var missing []obstacle.Obstacle
	for _, node := range nodes {
		if served[node.Name] {
			continue
		}
		if selected, _ := kube.DaemonSelects(&set.Spec.Template.Spec, node); selected && kube.DaemonTolerates(&set.Spec.Template.Spec, node) {
			missing = append(missing, obstacle.Obstacle{Node: node.Name, Text: name + " has no pod on " + node.Name})
		}
	}
	if len(missing) < lacking {
		return []obstacle.Obstacle{{Text: name + " lacks " + words.Count(lacking, "pod")}}
	}
	return missing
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
