package drain

import (
	"context"
	"errors"

	"k8s.io/client-go/kubernetes"
)

// Forecast says what a drain of the node would do now. It only reads, and the
// node need not be cordoned. Result.Remaining lists the pods that would have to
// go, and Result.In(Blocked) those that opts cannot move.
func Forecast(ctx context.Context, client kubernetes.Interface, node string, opts Options) (Result, error) {
	return Result{}, errors.ErrUnsupported
}

// Pass takes every step that can be taken now on a cordoned node, and returns
// without waiting for any pod. Call it until the result is Done. It keeps its
// state in the cluster, so any process can make the next call. A pod that is
// held is a verdict, not an error.
//
// To give up, call [UndoSurges] and then [Uncordon].
func Pass(ctx context.Context, client kubernetes.Interface, node string, opts Options) (Result, error) {
	return Result{}, errors.ErrUnsupported
}

// UndoSurges hands every surged pod on the node back to its ReplicaSet, which
// then removes the spare replica. It also forgets failed surges, so that the
// next drain tries them afresh.
func UndoSurges(ctx context.Context, client kubernetes.Interface, node string) error {
	return errors.ErrUnsupported
}
