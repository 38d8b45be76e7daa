package webhook

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/maintenance"
)

// override records who wrote a GateOverride's spec, over whatever it claims. An
// unknown name is only warned of, since its gate or node may be about to come.
func (h handlers) override(ctx context.Context, request admission.Request) admission.Response {
	var unknown string
	response := mutate(request, func(override *v1alpha1.GateOverride) error {
		override.Spec.Author = request.UserInfo.Username
		if h.keeper.Ready() == nil {
			isNode := func(name string) bool { return h.keeper.Node(ctx, name) != nil }
			unknown = maintenance.UnknownNames(override.Spec.Gates, override.Spec.Nodes, h.keeper.Policy(), isNode)
		}
		return nil
	})
	if unknown != "" {
		return response.WithWarnings("nodegate: " + unknown)
	}
	return response
}
