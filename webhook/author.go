package webhook

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// stampAuthor records who created a run, which may work on the nodes that they have cordoned.
func stampAuthor(_ context.Context, call admission.Request) admission.Response {
	return mutate(call, func(run *metav1.PartialObjectMetadata) error {
		metav1.SetMetaDataAnnotation(&run.ObjectMeta, v1alpha1.AuthorAnnotation, call.UserInfo.Username)
		return nil
	})
}
