package faults_test

import (
	"context"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
)

// longestRun ends a run that keeps busy and gets nowhere.
const longestRun = 15 * time.Minute

// attend is the person on call, who acts only on what the run says. A run that
// waits without naming the cause therefore never ends. Requests that fail, as
// they do while the API server is away, are made again at the next look.
func (t *trial) attend(ctx context.Context) {
	defer close(t.over)
	began, changed, version := time.Now(), time.Now(), ""
	for ctx.Err() == nil && time.Since(changed) < patience && time.Since(began) < longestRun {
		time.Sleep(glance)
		run := &v1alpha1.ClusterUpgrade{}
		if t.Client.Get(ctx, client.ObjectKey{Name: t.name}, run) != nil {
			continue
		}
		if run.ResourceVersion != version {
			changed, version = time.Now(), run.ResourceVersion
		}
		if t.run.Store(run); run.Status.Phase.Ended() && len(run.Finalizers) == 0 {
			return
		}
		t.liftBudgets(ctx, run)
		t.answerFailure(ctx, run)
	}
}

func (t *trial) liftBudgets(ctx context.Context, run *v1alpha1.ClusterUpgrade) {
	for _, workload := range protected {
		named := slices.ContainsFunc(run.Status.Active, func(node v1alpha1.ActiveNode) bool {
			return strings.Contains(node.Message, t.namespace+"/"+workload)
		})
		if named && t.Client.Delete(ctx, cluster.MinAvailable(t.namespace, workload, "0")) == nil {
			t.log("  the drain names %s, whose budget is lifted", workload)
		}
	}
}

func (t *trial) answerFailure(ctx context.Context, run *v1alpha1.ClusterUpgrade) {
	failure := run.Status.Failure
	if failure == nil || run.Spec.Abort || run.Spec.Retries > run.Status.Retries {
		return
	}
	order := merge(`{"spec":{"retries":%d}}`, run.Status.Retries+1)
	if failure.Reason == v1alpha1.ReasonNodesSkipped {
		order = merge(`{"spec":{"abort":true}}`)
	}
	if t.Client.Patch(ctx, run.DeepCopy(), order) == nil {
		t.log("  answered: %s", run.Status.Message)
		t.failures = append(t.failures, *failure)
	}
}
