package faults_test

import (
	"context"
	"slices"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

var rawTemplate = runtime.RawExtension{Raw: []byte(template)}

// edit changes the run's spec, unless the run has changed since it was read.
func (t *trial) edit(ctx context.Context, run *v1alpha1.ClusterUpgrade, change func(*v1alpha1.ClusterUpgradeSpec)) error {
	edited := run.DeepCopy()
	change(&edited.Spec)
	return t.Client.Patch(ctx, edited, client.MergeFromWithOptions(run, client.MergeFromWithOptimisticLock{}))
}

// tryEdit reports false if the person on call was quicker.
func (t *trial) tryEdit(ctx context.Context, run *v1alpha1.ClusterUpgrade, change func(*v1alpha1.ClusterUpgradeSpec)) bool {
	err := t.edit(ctx, run, change)
	if !apierrors.IsConflict(err) {
		Expect(err).NotTo(HaveOccurred())
	}
	return err == nil
}

// editSpec makes one of the changes that a run must take in its stride.
func (t *trial) editSpec(ctx context.Context) (string, bool) {
	run := t.stored(ctx)
	if len(run.Status.Active) == 0 && run.Spec.Executor.BuiltIn() {
		return "host and ssh swapped", t.tryEdit(ctx, run, swapBuiltIn)
	}
	switch t.dice.IntN(3) {
	case 0:
		return "the pool renamed", t.tryEdit(ctx, run, func(spec *v1alpha1.ClusterUpgradeSpec) { spec.Pools[0].Name += "x" })
	case 1:
		width := intstr.FromInt(1 + t.dice.IntN(budget+1))
		return "the pool's width", t.tryEdit(ctx, run, func(spec *v1alpha1.ClusterUpgradeSpec) { spec.Pools[0].MaxUnavailable = &width })
	}
	when := pick(t, []v1alpha1.HookPoint{v1alpha1.BeforeDrain, v1alpha1.BeforeUpgrade, v1alpha1.BeforeReboot, v1alpha1.AfterNode})
	return "a hook added or taken out", t.tryEdit(ctx, run, func(spec *v1alpha1.ClusterUpgradeSpec) {
		if i := slices.IndexFunc(spec.Hooks, func(hook v1alpha1.Hook) bool { return hook.Name == "extra" }); i >= 0 {
			spec.Hooks = slices.Delete(spec.Hooks, i, i+1)
			return
		}
		spec.Hooks = append(spec.Hooks, v1alpha1.Hook{Name: "extra", When: when, Template: rawTemplate})
	})
}

func swapBuiltIn(spec *v1alpha1.ClusterUpgradeSpec) {
	if spec.Executor.SSH != nil {
		spec.Executor = v1alpha1.Executor{Host: &v1alpha1.HostExecutor{}}
	} else {
		spec.Executor = v1alpha1.Executor{SSH: &v1alpha1.SSHExecutor{SecretName: "ssh"}}
	}
}

// changeExecutor asks for another kind while a node is being worked on, which must be refused.
func (t *trial) changeExecutor(ctx context.Context) (string, bool) {
	run := t.stored(ctx)
	if len(run.Status.Active) == 0 {
		return "", false
	}
	other := v1alpha1.Executor{Replace: &v1alpha1.ReplaceExecutor{Create: rawTemplate, Remove: rawTemplate}}
	if run.Spec.Executor.Replace != nil || run.Spec.Version == "" {
		other = v1alpha1.Executor{Job: &v1alpha1.JobExecutor{Template: rawTemplate}}
	}
	err := t.edit(ctx, run, func(spec *v1alpha1.ClusterUpgradeSpec) { spec.Executor = other })
	if apierrors.IsConflict(err) {
		return "", false
	}
	Expect(err).To(MatchError(ContainSubstring("the kind of executor cannot change")))
	return "", true
}
