package drain

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/internal/kube"
)

// workload is the top of a pod's chain of built-in controllers.
type workload struct {
	kind, name string
	uid        types.UID
	controller types.UID // the first link of the chain
	onBlocked  string    // its OnBlockedAnnotation
	inBulk     bool      // that annotation is only a default
	operator   string    // the custom resource that owns any link of the chain
	// replicas is nil, and pods is empty, unless it is a kind that has replicas.
	replicas *int32
	pods     []*corev1.Pod
	detached []*corev1.Pod     // by a surge, and so not among pods
	labels   map[string]string // of the controller's template
	strategy appsv1.DeploymentStrategy
}

func (w workload) String() string { return w.kind + " " + w.name }

func (w workload) asController() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "apps/v1", Kind: w.kind, Name: w.name, UID: w.uid, Controller: new(true)}
}

// podsOn names the workload's active pods on a node.
func (w workload) podsOn(node string) (names []string) {
	for _, pod := range w.pods {
		if pod.Spec.NodeName == node && isActive(pod) {
			names = append(names, pod.Name)
		}
	}
	return names
}

// shortfall says how the workload falls short of full health, if it does. It
// counts pods, because a workload's status lags and a PDB's can mislead: one
// with a whole-number minAvailable expects only the pods that exist.
func (w workload) shortfall() string {
	if ready := countReady(w.pods); w.replicas != nil && ready < *w.replicas {
		return fmt.Sprintf("%s has %d of %d replicas Ready", w, ready, *w.replicas)
	}
	if pod := firstUnready(w.pods); pod != nil {
		return "pod " + pod.Name + " is not Ready"
	}
	return ""
}

func (r *reader) workloadOf(ctx context.Context, pod *corev1.Pod) (workload, error) {
	w := workload{kind: "Pod", name: pod.Name, operator: kube.OperatorOf(pod)}
	owner := ownerOf(pod)
	if owner == nil {
		return w, nil
	}
	w.kind, w.name, w.controller = owner.Kind, owner.Name, owner.UID
	switch {
	case isReplicaSet(*owner):
		return r.replicaSetWorkload(ctx, w, pod.Namespace)
	case isStatefulSet(*owner):
		set, err := r.statefulSet(ctx, pod.Namespace, owner.Name)
		if set == nil {
			return w, err
		}
		w.labels = set.Spec.Template.Labels
		return r.withPods(ctx, w, set, set.Spec.Replicas, set.Spec.Selector, controlledBy(set))
	}
	return w, nil
}

func (r *reader) replicaSetWorkload(ctx context.Context, w workload, namespace string) (workload, error) {
	set, err := named(ctx, r, r.client.AppsV1().ReplicaSets(namespace), "replicasets", namespace, w.name)
	if set == nil {
		return w, err
	}
	w.labels = set.Spec.Template.Labels
	owner := metav1.GetControllerOfNoCopy(set)
	if owner == nil || !isDeployment(*owner) {
		return r.withPods(ctx, w, set, set.Spec.Replicas, set.Spec.Selector, controlledBy(set))
	}
	w.operator = cmp.Or(w.operator, kube.OperatorOf(set))
	deployment, err := named(ctx, r, r.client.AppsV1().Deployments(namespace), "deployments", namespace, owner.Name)
	if deployment == nil {
		return w, err
	}
	w.kind, w.name, w.strategy = owner.Kind, owner.Name, deployment.Spec.Strategy
	return r.withPods(ctx, w, deployment, deployment.Spec.Replicas, deployment.Spec.Selector, func(pod *corev1.Pod) bool {
		// In a rollout there are other ReplicaSets, each named for its hash.
		controller := metav1.GetControllerOfNoCopy(pod)
		return controller != nil && (controller.UID == set.UID || controller.Name == deployment.Name+"-"+pod.Labels[hashLabel])
	})
}

// withPods completes w from top, the object that sets its replicas.
func (r *reader) withPods(ctx context.Context, w workload, top metav1.Object, replicas *int32,
	selector *metav1.LabelSelector, owns func(*corev1.Pod) bool,
) (workload, error) {
	pods, err := r.podsSelected(ctx, top.GetNamespace(), selector)
	for _, pod := range pods {
		if isDetached(pod) {
			w.detached = append(w.detached, pod)
		} else if owns(pod) {
			w.pods = append(w.pods, pod)
		}
	}
	w.uid = top.GetUID()
	w.replicas = cmp.Or(replicas, new(int32(1)))
	w.onBlocked = top.GetAnnotations()[OnBlockedAnnotation]
	w.inBulk = w.onBlocked == top.GetAnnotations()[OnBlockedDefaultAnnotation]
	w.operator = cmp.Or(w.operator, kube.OperatorOf(top))
	return w, err
}
