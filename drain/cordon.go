package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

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
