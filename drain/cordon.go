package drain

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/nodegate/nodegate/internal/kube"
)

// OwnerAnnotation names who cordoned a Node. Read it with [CordonOwner].
const OwnerAnnotation = kube.CordonOwnerAnnotation

// drainingAnnotation marks a cordon that [Run] set, until that drain succeeds.
// From then on the node may be under repair, so a failed Run leaves the cordon.
const drainingAnnotation = "nodegate.dev/draining"

const (
	fieldManager = kube.CordonManager
	// notesManager writes what must not move the time of the cordon in the managed fields.
	notesManager = "nodegate-drain-notes"
)

// Cordon marks a node unschedulable and, in the same write, records owner as
// the one who did. A node that is already cordoned is left as it is.
func Cordon(ctx context.Context, client kubernetes.Interface, node, owner string) error {
	return cordon(ctx, client, node, owner, nil)
}

func cordon(ctx context.Context, client kubernetes.Interface, node, owner string, draining *string) error {
	if owner == "" {
		return errors.New("a cordon needs an owner")
	}
	err := patchNode(ctx, client, node, fieldManager, func(current *corev1.Node) *patch {
		if current.Spec.Unschedulable {
			return nil
		}
		change := cordonPatch(current, &owner, &nodeSpecPatch{Unschedulable: new(true)})
		change.Metadata.Annotations[drainingAnnotation] = draining
		return change
	})
	if err != nil {
		return fmt.Errorf("cordoning %s: %w", node, err)
	}
	return nil
}

// Uncordon lifts owner's cordon. Anyone else's cordon stays, and is no error.
func Uncordon(ctx context.Context, client kubernetes.Interface, node, owner string) error {
	return uncordon(ctx, client, node, owner, false)
}

func uncordon(ctx context.Context, client kubernetes.Interface, node, owner string, onlyDraining bool) error {
	err := patchNode(ctx, client, node, fieldManager, func(current *corev1.Node) *patch {
		switch {
		case owner == "" || current.Annotations[OwnerAnnotation] != owner, onlyDraining && current.Annotations[drainingAnnotation] == "":
			return nil
		case CordonOwner(current) != owner:
			return cordonPatch(current, nil, nil)
		}
		return cordonPatch(current, nil, &nodeSpecPatch{})
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("uncordoning %s: %w", node, err)
	}
	return nil
}

// CordonOwner returns the owner that was given to [Cordon], or "" if the node
// is schedulable or was cordoned in another way.
//
// kubectl leaves our annotation behind when it uncordons, so a later cordon is
// told from ours by the node's managed fields. On a cached Node that has been
// stripped of them, only the annotation counts.
func CordonOwner(node *corev1.Node) string { return kube.CordonOwner(node) }

// cordonedAt is by the API server's clock, and zero if it kept no record.
func cordonedAt(node *corev1.Node) time.Time {
	if entry := kube.LastWrite(node, "unschedulable"); entry != nil && entry.Time != nil {
		return entry.Time.Time
	}
	return time.Time{}
}

// cordonPatch also clears what an earlier drain or containment has left on the node.
func cordonPatch(node *corev1.Node, owner *string, spec *nodeSpecPatch) *patch {
	change := annotate(node, OwnerAnnotation, owner)
	for _, note := range append([]string{drainingAnnotation, awaitedAnnotation, lineAnnotation}, kube.ContainmentAnnotations...) {
		change.Metadata.Annotations[note] = nil
	}
	change.Spec = spec
	return change
}

// lingerTime is how long a write in flight may go on after its context ends.
const lingerTime = 2 * time.Second

// forWrite gives a write that has begun a moment to finish. An eviction that is
// cut short can use up its PDB for two minutes without removing the pod, and
// a patch that is abandoned can land after the undo.
func forWrite(parent context.Context) (context.Context, context.CancelFunc) {
	if parent.Err() != nil {
		return parent, func() {}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(parent), callTimeout)
	stop := context.AfterFunc(parent, func() { time.AfterFunc(lingerTime, cancel) })
	return ctx, func() { stop(); cancel() }
}

// patch is a JSON merge patch, in which nil removes a key. It always carries a
// resource version, so it applies only to the object that was evaluated.
type patch struct {
	Metadata metadataPatch  `json:"metadata"`
	Spec     *nodeSpecPatch `json:"spec,omitempty"`
}

type metadataPatch struct {
	ResourceVersion string                  `json:"resourceVersion,omitempty"`
	Annotations     map[string]*string      `json:"annotations,omitempty"`
	Labels          map[string]*string      `json:"labels,omitempty"`
	OwnerReferences []metav1.OwnerReference `json:"ownerReferences,omitempty"`
}

type nodeSpecPatch struct {
	Unschedulable *bool `json:"unschedulable"`
}

func annotate(object metav1.Object, key string, value *string) *patch {
	return &patch{Metadata: metadataPatch{
		ResourceVersion: object.GetResourceVersion(),
		Annotations:     map[string]*string{key: value},
	}}
}

func (p *patch) encode() []byte {
	data, _ := json.Marshal(p) // Its fields all have a JSON form.
	return data
}

func patchPod(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, change *patch) (*corev1.Pod, error) {
	ctx, cancel := forWrite(ctx)
	defer cancel()
	return client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, change.encode(), metav1.PatchOptions{FieldManager: fieldManager})
}

// patchNode applies what decide makes of the live node; nil means no change.
func patchNode(ctx context.Context, client kubernetes.Interface, name, manager string, decide func(*corev1.Node) *patch) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		change := decide(node)
		if change == nil {
			return nil
		}
		ctx, cancel := forWrite(ctx)
		defer cancel()
		_, err = client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, change.encode(), metav1.PatchOptions{FieldManager: manager})
		return err
	})
}

func unmarkNode(ctx context.Context, client kubernetes.Interface, node string, annotations ...string) error {
	err := patchNode(ctx, client, node, notesManager, func(current *corev1.Node) (change *patch) {
		for _, annotation := range annotations {
			if current.Annotations[annotation] != "" {
				change = cmp.Or(change, annotate(current, annotation, nil))
				change.Metadata.Annotations[annotation] = nil
			}
		}
		return change
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("removing the drain's notes from %s: %w", node, err)
	}
	return nil
}
