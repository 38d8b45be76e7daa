// Package runclient is what a person's side does to runs: it lists and chooses them, asks
// for a plan, follows one while the API server comes and goes, gives them commands, and
// ends them all before an uninstall. It prints nothing. What a command means is in runstate.
package runclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runstate"
)

// requestTimeout bounds a few requests, since a connection to a rebooting API server just goes quiet.
const requestTimeout = 30 * time.Second

// ErrNotInstalled is the error of [List] in a cluster that does not know runs.
var ErrNotInstalled = errors.New(
	"nodegate is not installed in this cluster, which has no ClusterUpgrade kind: install the Helm chart, or check --context")

// Runs holds ClusterUpgrades, oldest first.
type Runs []v1alpha1.ClusterUpgrade

// List returns every run and plan.
func List(ctx context.Context, c client.Reader) (Runs, error) {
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

// WithoutPlans leaves out plans, which change nothing.
func (r Runs) WithoutPlans() Runs {
	return slices.DeleteFunc(slices.Clone(r), func(run v1alpha1.ClusterUpgrade) bool { return run.Spec.PlanOnly })
}

// Unfinished keeps the runs that may yet change something.
func (r Runs) Unfinished() Runs {
	return slices.DeleteFunc(slices.Clone(r), func(run v1alpha1.ClusterUpgrade) bool { return !runstate.IsOpen(&run) })
}

// Current is every run that has not ended, or else the last one.
func (r Runs) Current() Runs {
	if unfinished := r.Unfinished(); len(unfinished) > 0 {
		return unfinished
	}
	ended := r.WithoutPlans()
	return ended[max(len(ended)-1, 0):]
}

// Names lists the runs in order.
func (r Runs) Names() []string {
	names := make([]string, len(r))
	for i := range r {
		names[i] = r[i].Name
	}
	return names
}

// Has reports whether a run has that name.
func (r Runs) Has(name string) bool { return slices.Contains(r.Names(), name) }

// Choose returns the named run or, with no name, the only one of candidates.
func (r Runs) Choose(name string, candidates Runs) (*v1alpha1.ClusterUpgrade, error) {
	if i := slices.Index(r.Names(), name); i >= 0 {
		return &r[i], nil
	}
	switch {
	case name != "":
		return nil, fmt.Errorf("there is no run named %q; 'kubectl get clusterupgrades' lists them", name)
	case len(candidates) == 0:
		return nil, errors.New("no run is under way")
	case len(candidates) > 1:
		return nil, fmt.Errorf("several runs have not ended; name one of %s", strings.Join(candidates.Names(), ", "))
	}
	return &candidates[0], nil
}

// FreeName is usual, with a number after it if a run has that name.
func (r Runs) FreeName(usual string) string {
	name := usual
	for n := 2; r.Has(name); n++ {
		name = usual + "-" + strconv.Itoa(n)
	}
	return name
}

// CheckNew refuses to queue a run, since the plan that was agreed to would be stale by the time that it started.
func (r Runs) CheckNew(run *v1alpha1.ClusterUpgrade) error {
	switch unfinished := r.Unfinished(); {
	case run.Spec.PlanOnly:
		return errors.New("the file sets planOnly: use nodegate plan")
	case run.Spec.Abort:
		return errors.New("the file sets abort, which would end the run at once")
	case len(unfinished) > 0:
		other := unfinished[0]
		return fmt.Errorf("run %[1]s has not ended (%[2]s): see nodegate status %[1]s, or end it with nodegate abort %[1]s",
			other.Name, cmp.Or(other.Status.Phase, v1alpha1.PhasePending))
	case r.Has(run.Name):
		return fmt.Errorf("a run named %s exists: delete it, or pass another --name", run.Name)
	}
	return nil
}

// The controller writes the status often, and each write is a conflict for us.
var commandBackoff = wait.Backoff{Steps: 20, Duration: 20 * time.Millisecond, Factor: 1.2, Jitter: 1}

// Give stores a command in a run's spec. It returns the run, and what will come of the command.
func Give(ctx context.Context, c client.Client, name string, command runstate.Command) (run *v1alpha1.ClusterUpgrade, outcome string, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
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

// HostnameSelector selects exactly the named nodes. The hostname label need not equal the name, nor be unique.
func HostnameSelector(nodes []metav1.PartialObjectMetadata, names []string) (*metav1.LabelSelector, error) {
	var hostnames []string
	for _, name := range names {
		i := slices.IndexFunc(nodes, func(node metav1.PartialObjectMetadata) bool { return node.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no node named %q", name)
		}
		hostname := nodes[i].Labels[corev1.LabelHostname]
		if hostname == "" {
			return nil, fmt.Errorf("node %s has no %s label: label it and use --selector", name, corev1.LabelHostname)
		}
		hostnames = append(hostnames, hostname)
	}
	for i := range nodes {
		if node := &nodes[i]; slices.Contains(hostnames, node.Labels[corev1.LabelHostname]) && !slices.Contains(names, node.Name) {
			return nil, fmt.Errorf("node %s would be rebooted too, as it has the same %s label: use --selector", node.Name, corev1.LabelHostname)
		}
	}
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: corev1.LabelHostname, Operator: metav1.LabelSelectorOpIn, Values: hostnames},
	}}, nil
}

// Create stores a run, or with [client.DryRunAll] only checks it.
func Create(ctx context.Context, c client.Writer, run *v1alpha1.ClusterUpgrade, opts ...client.CreateOption) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return c.Create(ctx, run, opts...)
}
