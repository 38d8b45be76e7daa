package webhook

import (
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/kuredlock"
)

// cordon judges a write that cordons a node or gives it a drain taint. It goes
// by the node as it was: labels added in the same write choose no kinder rule.
func (h handlers) cordon(ctx context.Context, call admission.Request) admission.Response {
	node, err := decode[corev1.Node](call.OldObject)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	verdict := h.admit(ctx, call, requestOf(call, gates.OperationCordon, gates.NodeOf(node)), slots.Cordon(node))
	if isProbe(call) {
		return answer(&verdict).WithWarnings(v1alpha1.ProbeWarning)
	}
	return answer(&verdict)
}

func isProbe(call admission.Request) bool {
	if !isDryRun(call) {
		return false
	}
	node, err := decode[metav1.PartialObjectMetadata](call.Object)
	return err == nil && metav1.HasAnnotation(node.ObjectMeta, v1alpha1.ProbeAnnotation)
}

// lock judges the write with which kured takes its lock. Refused there, kured
// announces nothing, drains nothing and reboots nothing, and asks again later.
func (h handlers) lock(ctx context.Context, call admission.Request) admission.Response {
	old, err := decode[metav1.PartialObjectMetadata](call.OldObject)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	current, err := decode[metav1.PartialObjectMetadata](call.Object)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	taken, _ := kuredlock.Changes(kuredlock.Locks(old.Annotations), kuredlock.Locks(current.Annotations))
	response := admission.Allowed("")
	for _, lock := range taken {
		node, found := h.Nodes.Node(lock.Node)
		if !found {
			// People stop kured with a lock that names no node.
			continue
		}
		verdict := h.admit(ctx, call, requestOf(call, gates.OperationLock, node), slots.Lock(lock.Node, lock.Created, lock.Expiry()))
		if response = answer(&verdict); !response.Allowed {
			break
		}
	}
	return response
}
