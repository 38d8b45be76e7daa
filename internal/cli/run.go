package cli

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runclient"
)

// connectToRuns is how every run command begins, so that each fails early and alike without an install.
func (a *app) connectToRuns(ctx context.Context) (runclient.Runs, error) {
	if err := a.connect(); err != nil {
		return nil, err
	}
	return runclient.List(ctx, a.client)
}

// runAndNode reads the arguments [RUN] [NODE]. A lone one is a node unless a run has that name.
func runAndNode(runs runclient.Runs, args []string) (run, node string) {
	switch {
	case len(args) == 0:
		return "", ""
	case len(args) > 1:
		return args[0], args[1]
	case runs.Has(args[0]):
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
