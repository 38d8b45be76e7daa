// Package runclient is what a person's side does to runs: it lists them, gives them
// commands, and ends them all before an uninstall. What a command means is in runstate.
package runclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runstate"
)

const requestTimeout = 30 * time.Second

// ErrNotInstalled is the error of [List] in a cluster that does not know runs.
var ErrNotInstalled = errors.New(
	"nodegate is not installed in this cluster, which has no ClusterUpgrade kind: install the Helm chart, or check --context")

// List returns the runs, oldest first.
func List(ctx context.Context, c client.Reader) ([]v1alpha1.ClusterUpgrade, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var list v1alpha1.ClusterUpgradeList
	if err := c.List(ctx, &list); meta.IsNoMatchError(err) {
		return nil, ErrNotInstalled
	} else if err != nil {
		return nil, fmt.Errorf("listing runs: %w", err)
	}
	slices.SortFunc(list.Items, func(x, y v1alpha1.ClusterUpgrade) int {
		return cmp.Or(x.CreationTimestamp.Compare(y.CreationTimestamp.Time), cmp.Compare(x.Name, y.Name))
	})
	return list.Items, nil
}

// The controller writes the status often, and each write is a conflict for us.
var commandBackoff = wait.Backoff{Steps: 20, Duration: 20 * time.Millisecond, Factor: 1.2, Jitter: 1}

// Give stores a command in a run's spec. It returns the run, and what will come of the command.
func Give(ctx context.Context, c client.Client, name string, command runstate.Command) (run *v1alpha1.ClusterUpgrade, outcome string, err error) {
	err = retry.RetryOnConflict(commandBackoff, func() (err error) {
		run = &v1alpha1.ClusterUpgrade{}
		if err := c.Get(ctx, client.ObjectKey{Name: name}, run); err != nil {
			return err
		}
		before := run.DeepCopy()
		if outcome, err = runstate.Apply(run, command); err != nil {
			return err
		}
		return c.Patch(ctx, run, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
	if err != nil {
		return nil, "", fmt.Errorf("run %s: %w", name, err)
	}
	return run, outcome, nil
}
