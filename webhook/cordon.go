package webhook

import (
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/internal/maintenance"
)

// cordon judges a write that cordons a node or gives it a drain taint. It goes
// by the node as it was: labels added in the same write choose no kinder rule.
func (h handlers) cordon(ctx context.Context, request admission.Request) admission.Response {
	node, err := decode[corev1.Node](request.OldObject)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	verdict := h.keeper.Review(ctx, maintenance.Request{User: request.UserInfo, Node: node, DryRun: isDryRun(request)})
	if isProbe(request) {
		return answer(&verdict).WithWarnings(maintenance.ProbeWarning)
	}
	return answer(&verdict)
}

func isProbe(request admission.Request) bool {
	if !isDryRun(request) {
		return false
	}
	node, err := decode[metav1.PartialObjectMetadata](request.Object)
	return err == nil && metav1.HasAnnotation(node.ObjectMeta, maintenance.ProbeAnnotation)
}
