package webhook

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// stampAuthor records who wrote a GateOverride's spec, over whatever it claims.
func stampAuthor(_ context.Context, request admission.Request) admission.Response {
	return mutate(request, func(override *v1alpha1.GateOverride) error {
		override.Spec.Author = request.UserInfo.Username
		return nil
	})
}
