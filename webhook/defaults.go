package webhook

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// Filler returns the annotations that a workload lacks. Of its spec it is given only the pods' labels.
type Filler func(ctx context.Context, workload *metav1.PartialObjectMetadata, podLabels map[string]string) (map[string]string, error)

// Defaults adds the policy's default annotations to a workload's own metadata,
// never to its pod template. It refuses nothing: the background pass makes up
// for whatever it misses.
func Defaults(missing Filler) http.Handler {
	return serve(func(ctx context.Context, call admission.Request) admission.Response {
		return mutate(call, func(object *workload) error {
			add, err := missing(ctx, &object.PartialObjectMetadata, object.Spec.Template.Labels)
			if err != nil {
				log.FromContext(ctx).Error(err, "Cannot add defaults")
			}
			for key, value := range add {
				metav1.SetMetaDataAnnotation(&object.ObjectMeta, key, value)
			}
			return nil
		})
	})
}

type workload struct {
	metav1.PartialObjectMetadata
	Spec struct {
		Template metav1.PartialObjectMetadata `json:"template"`
	} `json:"spec"`
}
