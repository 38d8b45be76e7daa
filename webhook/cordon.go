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
