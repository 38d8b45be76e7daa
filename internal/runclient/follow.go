package runclient

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/sleep"
)

const (
	// followRound bounds each request, since a connection to a rebooting API server just goes quiet.
	followRound = 15 * time.Second
	burstDelay  = 400 * time.Millisecond
	// PollInterval is the pause before a run is read again.
	PollInterval = time.Second
	// outageTimeout is how long the API server may stay away.
	outageTimeout = 30 * time.Minute
	// controllerTimeout is how long a healthy controller may take to notice a change.
	controllerTimeout = 30 * time.Second
)

var errRunDeleted = errors.New("the run was deleted")

// follower keeps run up to date.
type follower struct {
	client client.WithWatch
	run    *v1alpha1.ClusterUpgrade
	notify func(line string)
	seen   func(*v1alpha1.ClusterUpgrade) error

	// awaySince is zero while the API server answers, and backAt until it has been away.
	awaySince, backAt time.Time
}

// Settled reports whether a run has ended or waits for a person. A failure that has just been retried does not count.
func Settled(run *v1alpha1.ClusterUpgrade) bool {
	status := run.Status
	return status.Phase.Ended() || status.Phase == v1alpha1.PhaseFailed && status.ObservedGeneration == run.Generation
}

// Follow keeps run up to date, and returns once it has settled. It calls notify when the API
// server goes and returns, and seen with every state and at least once a round. Its error ends the following.
func Follow(ctx context.Context, c client.WithWatch, run *v1alpha1.ClusterUpgrade, notify func(line string), seen func(*v1alpha1.ClusterUpgrade) error) error {
	f := &follower{client: c, run: run, notify: notify, seen: seen}
	return f.follow(ctx)
}

func (f *follower) follow(ctx context.Context) error {
	for {
		if err := f.round(ctx); err != nil || Settled(f.run) {
			return err
		}
		if sleep.For(ctx, PollInterval) != nil {
			return ctx.Err()
		}
	}
}

// round reads the run, then watches it for a while. If only the watch fails, rounds amount to polling.
func (f *follower) round(parent context.Context) error {
	ctx, cancel := context.WithTimeout(parent, followRound)
	defer cancel()
	latest := &v1alpha1.ClusterUpgrade{}
	if err := f.client.Get(ctx, client.ObjectKeyFromObject(f.run), latest); err != nil {
		if parent.Err() != nil {
			return parent.Err()
		}
		return f.unreachable(err)
	}
	if !f.awaySince.IsZero() {
		f.notify("The API server is back after " + time.Since(f.awaySince).Round(time.Second).String() + ".")
		f.awaySince, f.backAt = time.Time{}, time.Now()
	}
	if err := f.observe(latest); err != nil || Settled(f.run) {
		return err
	}
	if changes, err := f.client.Watch(ctx, &v1alpha1.ClusterUpgradeList{}, client.MatchingFields{"metadata.name": f.run.Name}); err == nil {
		return f.watch(changes)
	}
	return nil
}

// watch observes the newest state a moment after a change, so that a burst of quick steps makes one line.
func (f *follower) watch(changes watch.Interface) error {
	defer changes.Stop()
	var latest *v1alpha1.ClusterUpgrade
	var moment <-chan time.Time
	for {
		select {
		case event := <-changes.ResultChan():
			run, ok := event.Object.(*v1alpha1.ClusterUpgrade)
			switch {
			case !ok:
				return nil
			case Settled(run) || event.Type == watch.Deleted:
				return f.observe(run)
			case moment == nil:
				moment = time.After(burstDelay)
			}
			latest = run
		case <-moment:
			moment = nil
			if err := f.observe(latest); err != nil {
				return err
			}
		}
	}
}

func (f *follower) observe(latest *v1alpha1.ClusterUpgrade) error {
	if latest.UID != f.run.UID {
		return errRunDeleted
	}
	*f.run = *latest
	return f.seen(f.run)
}

// IsGone tells a deleted run from the bare 404 of an API server that does not serve our kinds yet.
func IsGone(err error) bool {
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
}

// unreachable sits out any error but the run's deletion: an API server that is starting also answers 403.
func (f *follower) unreachable(err error) error {
	switch {
	case IsGone(err):
		return errRunDeleted
	case f.awaySince.IsZero():
		f.awaySince = time.Now()
		f.notify("The API server does not answer, as happens while a control plane is upgraded. Still trying: " + rootCause(err).Error())
	case time.Since(f.awaySince) > outageTimeout:
		return fmt.Errorf("the API server has not answered for %s, and the run goes on when it does: %w", outageTimeout, err)
	}
	return nil
}

func rootCause(err error) error {
	if cause := errors.Unwrap(err); cause != nil {
		return rootCause(cause)
	}
	return err
}

const noControllerHint = "check that nodegate's pods run with upgrader.enabled: nodegate doctor"

// Unanswered explains a run or a request that has no phase yet.
func Unanswered(object metav1.Object, now time.Time) string {
	if now.Sub(object.GetCreationTimestamp().Time) < controllerTimeout {
		return "Waiting for the controller."
	}
	return "No controller has answered; " + noControllerHint
}
