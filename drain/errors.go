package drain

import (
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

var (
	// ErrBlocked means that the cluster held [Run] back: the cordon was refused
	// at admission, a pod needs an option that was not given, or pods were left
	// at the deadline. The [Result] names them.
	ErrBlocked = errors.New("blocked")
	// ErrNotCordoned means that the node is schedulable, so evicted pods could
	// return to it. [Run] gives it when someone uncordons the node meanwhile.
	ErrNotCordoned = errors.New("the node is not cordoned")
	// ErrNotUndone accompanies the error of a [Run] that may have left a surge
	// or its cordon behind. Call [UndoSurges] and [Uncordon], or drain again.
	ErrNotUndone = errors.New("the drain could not be undone")
	// ErrPinned means that a pod can run nowhere but on the node that [Steer]
	// was to keep it from.
	ErrPinned = errors.New("the pod can run only on the target node")
)

// isDenial covers the codes with which webhooks and admission policies refuse.
func isDenial(err error) bool {
	return apierrors.IsForbidden(err) && !isUnauthorized(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// isUnauthorized tells missing permissions from an admission webhook's 403. The
// API server gives both the same code and reason; only its wording differs.
func isUnauthorized(err error) bool {
	if apierrors.IsUnauthorized(err) {
		return true
	}
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), " is forbidden: User ")
}
