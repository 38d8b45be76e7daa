package upgrader

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/jobs"
	"github.com/nodegate/nodegate/internal/maintenance"
	"github.com/nodegate/nodegate/internal/notify"
)

// passTimeout frees a pass from requests that hang while etcd restarts.
const passTimeout = time.Minute

type reconciler struct {
	namespace string
	image     jobs.Image
	// cache serves lists of nodes and runs. Whatever a step acts on is read through live.
	cache     client.Reader
	live      client.Client
	clientset kubernetes.Interface
	keeper    *maintenance.Keeper
	events    events.EventRecorder
	notifier  *notify.Notifier
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()

	wake, err := r.reconcile(ctx, request.Name)
	if apierrors.IsConflict(err) {
		// Someone steered the run during the pass.
		return ctrl.Result{RequeueAfter: atOnce}, nil
	}
	if err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	return ctrl.Result{RequeueAfter: wake}, nil
}

func (r *reconciler) reconcile(ctx context.Context, name string) (time.Duration, error) {
	run := &v1alpha1.ClusterUpgrade{}
	if err := r.live.Get(ctx, client.ObjectKey{Name: name}, run); err != nil {
		return 0, fmt.Errorf("reading the run: %w", err)
	}
	if run.Spec.PlanOnly && (run.Status.Phase.Ended() || run.Status.Phase == v1alpha1.PhaseFailed) {
		return r.expirePlan(ctx, run)
	}
	if run.Status.Phase.Ended() {
		return r.tidyEnded(ctx, run)
	}
	if !run.Spec.PlanOnly && run.DeletionTimestamp == nil {
		if err := r.editFinalizers(ctx, run, controllerutil.AddFinalizer); err != nil {
			return 0, err
		}
	}
	var nodes corev1.NodeList
	if err := r.cache.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return 0, fmt.Errorf("listing nodes: %w", err)
	}
	return newPass(r, run, nodes.Items).advance(ctx)
}

// tidyEnded drops the finalizer whatever else fails, so that a deletion always ends.
func (r *reconciler) tidyEnded(ctx context.Context, run *v1alpha1.ClusterUpgrade) (time.Duration, error) {
	// Nothing else wakes an ended run, and just after a start the keeper has not read the slots yet.
	unread := r.keeper.Refresh(ctx)
	awaitsLostNode, err := newPass(r, run, nil).releaseLeftovers(ctx)
	err = errors.Join(unread, err, r.pruneJobs(ctx, run, nil), r.expireJobs(ctx, run), r.editFinalizers(ctx, run, controllerutil.RemoveFinalizer))
	if awaitsLostNode {
		return busyPoll, err
	}
	return 0, err
}

// expirePlan deletes a plan that a killed command line has left. One with a name of its own is somebody's to keep.
func (r *reconciler) expirePlan(ctx context.Context, run *v1alpha1.ClusterUpgrade) (time.Duration, error) {
	if run.GenerateName == "" {
		return 0, r.expireJobs(ctx, run)
	}
	if left := time.Until(run.Status.Since.Add(time.Hour)); left > 0 {
		return left, nil
	}
	return 0, r.live.Delete(ctx, run)
}

// editFinalizers patches, because an update would make us an owner of the spec's fields.
func (r *reconciler) editFinalizers(ctx context.Context, run *v1alpha1.ClusterUpgrade, edit func(client.Object, string) bool) error {
	patch := client.MergeFromWithOptions(run.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if !edit(run, v1alpha1.UndoFinalizer) {
		return nil
	}
	if err := r.live.Patch(ctx, run, patch); err != nil {
		return fmt.Errorf("changing the run's finalizer: %w", err)
	}
	return nil
}
