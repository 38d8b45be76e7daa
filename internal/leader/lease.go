package leader

import (
	"context"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// OnLease returns a Lock on a Lease, which it creates with the given metadata
// if need be. A process that restarts under the same identity leads again at once.
func OnLease(ctx context.Context, client kubernetes.Interface, meta metav1.ObjectMeta, identity string) (*Lock, error) {
	_, err := client.CoordinationV1().Leases(meta.Namespace).Create(ctx, &coordinationv1.Lease{ObjectMeta: meta}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, fmt.Errorf("creating Lease %s: %w", meta.Name, err)
	}
	return &Lock{Interface: &resourcelock.LeaseLock{
		LeaseMeta: meta, Client: client.CoordinationV1(), LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}}, nil
}
