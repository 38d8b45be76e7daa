package runclient

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// Plan has the controller run preflight on a plan-only copy of spec, which it then deletes.
// It calls notify with what it waits for, and warn if the copy is left behind.
func Plan(ctx context.Context, c client.WithWatch, spec v1alpha1.ClusterUpgradeSpec, notify, warn func(line string)) (*v1alpha1.Plan, error) {
	spec.PlanOnly, spec.Paused, spec.Abort = true, false, false
	run := &v1alpha1.ClusterUpgrade{ObjectMeta: metav1.ObjectMeta{GenerateName: "plan-"}, Spec: spec}
	if err := Create(ctx, c, run); err != nil {
		return nil, fmt.Errorf("asking for a plan: %w", err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), followRound)
		defer cancel()
		if err := c.Delete(ctx, run, client.Preconditions{UID: &run.UID}); client.IgnoreNotFound(err) != nil {
			warn(fmt.Sprintf("the plan was left behind (kubectl delete clusterupgrade %s): %v", run.Name, err))
		}
	}()

	f := &follower{client: c, run: run, notify: notify}
	f.seen = planWaiter(f, time.Now())
	if err := f.follow(ctx); ctx.Err() != nil {
		return nil, errors.New("interrupted; nothing was changed")
	} else if err != nil {
		return nil, err
	}
	if run.Status.Phase != v1alpha1.PhaseSucceeded && !run.Status.Plan.Blocked() {
		return nil, fmt.Errorf("the plan could not be made: %s", run.Status.Message)
	}
	return &run.Status.Plan, nil
}

// planWaiter gives up on a controller that never answers, and says now and then what a slow plan waits for.
func planWaiter(f *follower, began time.Time) func(*v1alpha1.ClusterUpgrade) error {
	last, quietUntil := "", began.Add(3*time.Second)
	return func(run *v1alpha1.ClusterUpgrade) error {
		now, message := time.Now(), "Checking: "+run.Status.Message
		if run.Status.Phase == "" {
			// The controller could not answer while the API server was away.
			if min(now.Sub(began), now.Sub(f.backAt)) > controllerTimeout {
				return fmt.Errorf("no controller answered within %s; %s", controllerTimeout, noControllerHint)
			}
			message = "Waiting for the controller."
		}
		if now.After(quietUntil) && message != last && !Settled(run) {
			f.notify(message)
			last, quietUntil = message, now.Add(followRound)
		}
		return nil
	}
}
