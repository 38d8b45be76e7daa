package webhook

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/internal/defaults"
)

// Defaults adds the policy's default annotations to a workload's own metadata,
// never to its pod template. It refuses nothing: the background pass makes up
// for whatever it misses.
func Defaults(filler *defaults.Filler) http.Handler {
	return serve(func(ctx context.Context, request admission.Request) admission.Response {
		return mutate(request, func(workload *defaults.Workload) error {
			add, err := filler.Missing(ctx, workload)
			if err != nil {
				log.FromContext(ctx).Error(err, "Cannot add defaults")
			}
			for key, value := range add {
				metav1.SetMetaDataAnnotation(&workload.ObjectMeta, key, value)
			}
			return nil
		})
	})
}
