package upgrader

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// storeStatus outlasts a shutdown: a write that is cut short may be stored all the same, and would never be announced.
func storeStatus(ctx context.Context, writer client.StatusClient, object client.Object) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	return writer.Status().Update(ctx, object)
}

// maxEventNote is the API server's limit, in bytes.
const maxEventNote = 1024

func eventType(warning bool) string {
	if warning {
		return corev1.EventTypeWarning
	}
	return corev1.EventTypeNormal
}
