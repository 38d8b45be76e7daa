package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runclient"
	"github.com/nodegate/nodegate/internal/runstate"
)

// runList holds ClusterUpgrades, oldest first.
type runList []v1alpha1.ClusterUpgrade

// connectToRuns is how every run command begins, so that each fails early and alike without an install.
func (a *app) connectToRuns(ctx context.Context) (runList, error) {
	if err := a.connect(); err != nil {
		return nil, err
	}
	return runclient.List(ctx, a.client)
}

// real leaves out plans, which change nothing.
func (l runList) real() runList {
	return slices.DeleteFunc(slices.Clone(l), func(run v1alpha1.ClusterUpgrade) bool { return run.Spec.PlanOnly })
}

func (l runList) unfinished() runList {
	return slices.DeleteFunc(slices.Clone(l), func(run v1alpha1.ClusterUpgrade) bool { return !runstate.IsOpen(&run) })
}

// current is every run that has not ended, or else the last one.
func (l runList) current() runList {
	if unfinished := l.unfinished(); len(unfinished) > 0 {
		return unfinished
	}
	ended := l.real()
	return ended[max(len(ended)-1, 0):]
}

func (l runList) names() []string {
	names := make([]string, len(l))
	for i := range l {
		names[i] = l[i].Name
	}
	return names
}

func (l runList) has(name string) bool { return slices.Contains(l.names(), name) }

// choose returns the named run or, with no name, the only one of candidates.
func (l runList) choose(name string, candidates runList) (*v1alpha1.ClusterUpgrade, error) {
	if i := slices.Index(l.names(), name); i >= 0 {
		return &l[i], nil
	}
	switch {
	case name != "":
		return nil, fmt.Errorf("there is no run named %q; 'kubectl get clusterupgrades' lists them", name)
	case len(candidates) == 0:
		return nil, errors.New("no run is under way")
	case len(candidates) > 1:
		return nil, fmt.Errorf("several runs have not ended; name one of %s", strings.Join(candidates.names(), ", "))
	}
	return &candidates[0], nil
}

// runAndNode reads the arguments [RUN] [NODE]. A lone one is a node unless a run has that name.
func (l runList) runAndNode(args []string) (run, node string) {
	switch {
	case len(args) == 0:
		return "", ""
	case len(args) > 1:
		return args[0], args[1]
	case l.has(args[0]):
		return args[0], ""
	}
	return "", args[0]
}

// printRun writes a run as kubectl get -o would, and nothing without --output.
func (a *app) printRun(run *v1alpha1.ClusterUpgrade) error {
	if a.output == formatText {
		return nil
	}
	return a.print(forExport(run, "ClusterUpgrade"))
}

// forExport puts back the kind that a typed client drops, and hides what kubectl hides.
func forExport(object client.Object, kind string) client.Object {
	object.GetObjectKind().SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	object.SetManagedFields(nil)
	return object
}
