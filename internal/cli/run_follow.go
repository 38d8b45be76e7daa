package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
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

	awaySince time.Time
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
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(followPause):
		}
	}
}

// round reads the run, then watches it for a while. If only the watch fails, rounds amount to polling.
func (f *runFollower) round(parent context.Context) error {
	ctx, cancel := context.WithTimeout(withoutClientLog(parent), followRound)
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
		f.awaySince = time.Time{}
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

// withoutClientLog keeps client-go from printing the broken connections that a follower expects.
func withoutClientLog(ctx context.Context) context.Context {
	return logr.NewContext(ctx, logr.Discard())
}

func printTimedLine(out io.Writer, line string) {
	fmt.Fprintf(out, "%s  %s\n", time.Now().Format(time.TimeOnly), line)
}

// followRun prints a line for each change until the run settles, then its status, and returns its exit code.
func (a *app) followRun(ctx context.Context, c client.WithWatch, run *v1alpha1.ClusterUpgrade, output format) error {
	text, last := a.textBeside(output), ""
	follower := runFollower{client: c, run: run, notices: text, seen: func(run *v1alpha1.ClusterUpgrade) error {
		if line := progressLine(text, run, time.Now()); line != last && !runSettled(run) {
			printTimedLine(text, line)
			last = line
		}
		return nil
	}}
	if err := follower.follow(ctx); ctx.Err() != nil {
		fmt.Fprintf(a.errOut, "\nStopped following. The run goes on in the cluster.\n"+
			"  follow it:  nodegate status --watch %[1]s\n  stop it:    nodegate pause %[1]s, or nodegate abort %[1]s\n", run.Name)
		return exitError
	} else if err != nil {
		return err
	}
	fmt.Fprintln(text)
	describeRun(text, run, time.Now())
	if output != formatText {
		if err := printRun(a, output, run); err != nil {
			return err
		}
	}
	return runExit(run)
}

// textBeside is where text for people goes, which must not mix with JSON or YAML.
func (a *app) textBeside(output format) io.Writer {
	if output == formatText {
		return a.out
	}
	return a.errOut
}

func runExit(run *v1alpha1.ClusterUpgrade) error {
	switch {
	case run.Status.Phase == v1alpha1.PhaseSucceeded:
		return nil
	case run.Status.Reason == v1alpha1.ReasonPreflightFailed:
		return exitBlocked
	}
	return exitError
}

func progressLine(out io.Writer, run *v1alpha1.ClusterUpgrade, now time.Time) string {
	status := run.Status
	if status.Phase == "" {
		return unansweredText(run, now)
	}
	reason := paint(out, phaseColour(status.Phase), fmt.Sprintf("%-16s", printable(string(status.Reason))))
	line := fmt.Sprintf("%-7s %s %s", printable(status.Progress), reason, printable(status.Message))
	if status.AwaitingApproval != "" || status.Phase == v1alpha1.PhasePaused {
		line += "  (to go on: nodegate resume " + run.Name + ")"
	}
	return line
}

const noControllerHint = "check that nodegate's pods run with upgrader.enabled: nodegate doctor"

func unansweredText(run *v1alpha1.ClusterUpgrade, now time.Time) string {
	if now.Sub(run.CreationTimestamp.Time) < controllerPatience {
		return "Waiting for the controller."
	}
	return "No controller has answered; " + noControllerHint
}
