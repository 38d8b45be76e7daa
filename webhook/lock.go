package webhook

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/internal/kured"
	"github.com/nodegate/nodegate/internal/maintenance"
)

// lock judges the write with which kured takes its lock. Refused there, kured
// announces nothing, drains nothing and reboots nothing, and asks again later.
func (h handlers) lock(ctx context.Context, request admission.Request) admission.Response {
	old, err := decode[metav1.PartialObjectMetadata](request.OldObject)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	current, err := decode[metav1.PartialObjectMetadata](request.Object)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	taken, _ := kured.LockChanges(kured.Locks(old.Annotations), kured.Locks(current.Annotations))
	response := admission.Allowed("")
	for _, lock := range taken {
		node := h.keeper.Node(ctx, lock.Node)
		if node == nil {
			// People stop kured with a lock that names no node.
			continue
		}
		verdict := h.keeper.Review(ctx, maintenance.Request{User: request.UserInfo, Node: node, Lock: &lock, DryRun: isDryRun(request)})
		if response = answer(&verdict); !response.Allowed {
			break
		}
	}
	return response
}
