package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/sleep"
)

const (
	// followRound bounds each request, since a connection to a rebooting API server just goes quiet.
	followRound  = 15 * time.Second
	followPause  = time.Second
	followMoment = 400 * time.Millisecond
	// followPatience is how long the API server may stay away.
	followPatience = 30 * time.Minute
	// controllerPatience is how long a healthy controller may take to notice a change.
	controllerPatience = 30 * time.Second
)

var errRunDeleted = errors.New("the run was deleted")

// runFollower keeps run up to date.
type runFollower struct {
	client client.WithWatch
	run    *v1alpha1.ClusterUpgrade
	// notices is told when the API server goes and returns.
	notices io.Writer
	// seen is called with every state, and at least once a round. Its error ends the following.
	seen func(*v1alpha1.ClusterUpgrade) error

	// awaySince is zero while the API server answers, and backAt until it has been away.
	awaySince, backAt time.Time
}

// runSettled reports whether a run has ended or waits for a person. A failure that has just been retried does not count.
func runSettled(run *v1alpha1.ClusterUpgrade) bool {
	status := run.Status
	return status.Phase.Ended() || status.Phase == v1alpha1.PhaseFailed && status.ObservedGeneration == run.Generation
}

// follow returns once the run has settled.
func (f *runFollower) follow(ctx context.Context) error {
	for {
		if err := f.round(ctx); err != nil || runSettled(f.run) {
			return err
		}
		if sleep.For(ctx, followPause) != nil {
			return ctx.Err()
		}
	}
}

// round reads the run, then watches it for a while. If only the watch fails, rounds amount to polling.
func (f *runFollower) round(parent context.Context) error {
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
		printTimedLine(f.notices, "The API server is back after "+time.Since(f.awaySince).Round(time.Second).String()+".")
		f.awaySince, f.backAt = time.Time{}, time.Now()
	}
	if err := f.observe(latest); err != nil || runSettled(f.run) {
		return err
	}
	if changes, err := f.client.Watch(ctx, &v1alpha1.ClusterUpgradeList{}, client.MatchingFields{"metadata.name": f.run.Name}); err == nil {
		return f.watch(changes)
	}
	return nil
}

// watch observes the newest state a moment after a change, so that a burst of quick steps makes one line.
func (f *runFollower) watch(changes watch.Interface) error {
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
			case runSettled(run) || event.Type == watch.Deleted:
				return f.observe(run)
			case moment == nil:
				moment = time.After(followMoment)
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

func (f *runFollower) observe(latest *v1alpha1.ClusterUpgrade) error {
	if latest.UID != f.run.UID {
		return errRunDeleted
	}
	*f.run = *latest
	return f.seen(f.run)
}

// isRunGone tells a deleted run from the bare 404 of an API server that does not serve our kinds yet.
func isRunGone(err error) bool {
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
}

// unreachable sits out any error but the run's deletion: an API server that is starting also answers 403.
func (f *runFollower) unreachable(err error) error {
	switch {
	case isRunGone(err):
		return errRunDeleted
	case f.awaySince.IsZero():
		f.awaySince = time.Now()
		printTimedLine(f.notices, "The API server does not answer, as happens while a control plane is upgraded. Still trying: "+printable(rootCause(err).Error()))
	case time.Since(f.awaySince) > followPatience:
		return fmt.Errorf("the API server has not answered for %s, and the run goes on when it does: %w", followPatience, err)
	}
	return nil
}

func rootCause(err error) error {
	if cause := errors.Unwrap(err); cause != nil {
		return rootCause(cause)
	}
	return err
}

func printTimedLine(out io.Writer, line string) {
	fmt.Fprintf(out, "%s  %s\n", time.Now().Format(time.TimeOnly), line)
}
