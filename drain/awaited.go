package drain

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// awaitedAnnotation on a Node holds an awaited, until its drain ends.
const awaitedAnnotation = "nodegate.dev/awaiting"

// awaited is what a drain still has to see once the pods that it evicted have gone.
type awaited struct {
	// Volumes are PersistentVolumes that have to detach.
	Volumes []string `json:"volumes,omitempty"`
	// Controllers ignore the cordon, so their replacements could yet come to the node.
	Controllers []controllerName `json:"controllers,omitempty"`
}

type controllerName struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
}

func awaitedOf(node *corev1.Node) (a awaited) {
	if json.Unmarshal([]byte(node.Annotations[awaitedAnnotation]), &a) != nil {
		return awaited{}
	}
	return a
}

func (a awaited) size() int { return len(a.Volumes) + len(a.Controllers) }

func (a awaited) with(more awaited) awaited {
	return awaited{Volumes: union(a.Volumes, more.Volumes), Controllers: union(a.Controllers, more.Controllers)}
}

func union[T comparable](items, more []T) []T {
	items = slices.Clone(items)
	for _, item := range more {
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}

// noteAwaited writes before the pods are asked to go, since afterwards nothing tells what was theirs.
func (d *drainer) noteAwaited(ctx context.Context, node *corev1.Node, plans []*plan) error {
	var more awaited
	for _, p := range plans {
		if isFinished(p.pod) {
			continue
		}
		if len(p.budgets) > 0 && isReplica(p.pod) && ignoresCordon(p.pod) && !p.surges() {
			owner := ownerOf(p.pod)
			more.Controllers = append(more.Controllers, controllerName{p.Namespace, owner.Kind, owner.Name})
		}
		if d.opts.WaitForVolumes {
			volumes, err := d.read.volumesOf(ctx, p.pod)
			if err != nil {
				return err
			}
			more.Volumes = append(more.Volumes, volumes...)
		}
	}
	if noted := awaitedOf(node); noted.with(more).size() == noted.size() {
		return nil
	}
	err := patchNode(ctx, d.client, d.node, notesManager, func(live *corev1.Node) *patch {
		text, _ := json.Marshal(awaitedOf(live).with(more)) // It holds only strings.
		return annotate(live, awaitedAnnotation, new(string(text)))
	})
	if err != nil {
		return fmt.Errorf("noting what the drain of %s awaits: %w", d.node, err)
	}
	return nil
}

// await fills in what keeps a node without pods from being drained.
func (d *drainer) await(ctx context.Context, result *Result, plans []plan) error {
	// A watch may not show our own note yet.
	node, err := liveReader(d.client).node(ctx, d.node)
	if err != nil {
		return err
	}
	noted := awaitedOf(node)
	for _, controller := range noted.Controllers {
		owners := []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: controller.Kind, Name: controller.Name, Controller: new(true)}}
		w, err := d.read.workloadOf(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: controller.Namespace, OwnerReferences: owners}})
		if err != nil {
			return err
		}
		if w.mayComeTo(d.node, *result) {
			result.Replacements = union(result.Replacements, []string{w.kind + " " + controller.Namespace + "/" + w.name})
		}
	}
	if d.opts.WaitForVolumes && len(noted.Volumes) > 0 {
		result.Volumes, err = d.read.detaching(ctx, d.node, noted.Volumes, plans)
	}
	return err
}

// mayComeTo is true until the scheduler has had its say on each replica, and the result shows any that it put on the node.
func (w workload) mayComeTo(node string, result Result) bool {
	settled := countFunc(w.pods, func(pod *corev1.Pod) bool {
		refused := condition(pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable
		return isActive(pod) && (pod.Spec.NodeName != "" || refused) && (pod.Spec.NodeName != node || result.has(pod.UID))
	})
	return w.replicas != nil && settled < *w.replicas
}
