package runstate

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// Defaults live here and not in the CRD, so that a spec is stored as it was typed.

// JobTimeout bounds one Job.
func JobTimeout(spec *v1alpha1.ClusterUpgradeSpec) time.Duration {
	// kubeadm may wait five minutes for each of four static pods, and as long again to roll back.
	return spec.Timeouts.Job.Or(45 * time.Minute)
}

// VerifyTimeout bounds a wait for the cluster to show a change.
func VerifyTimeout(spec *v1alpha1.ClusterUpgradeSpec) time.Duration {
	return spec.Timeouts.Verify.Or(20 * time.Minute)
}

// RebootDelay is the time between the order and the reboot.
func RebootDelay(spec *v1alpha1.ClusterUpgradeSpec) time.Duration {
	return spec.RebootDelay.Or(30 * time.Second)
}

// ReadsSentinel reports whether each node is asked if it needs a reboot.
func ReadsSentinel(spec *v1alpha1.ClusterUpgradeSpec) bool {
	return spec.Reboot == v1alpha1.RebootIfRequired && spec.Executor.BuiltIn()
}

// RebootsAlways reports whether each node is rebooted unasked.
func RebootsAlways(spec *v1alpha1.ClusterUpgradeSpec) bool {
	return spec.Reboot == v1alpha1.RebootAlways && spec.Executor.Replace == nil
}

// BriefWait bounds a wait that is in the way of a person's abort, skip or retry.
func BriefWait(spec *v1alpha1.ClusterUpgradeSpec) time.Duration {
	return min(time.Minute, VerifyTimeout(spec))
}

// HasHooks reports whether any hook runs at that point.
func HasHooks(spec *v1alpha1.ClusterUpgradeSpec, point v1alpha1.HookPoint) bool {
	return slices.ContainsFunc(spec.Hooks, func(h v1alpha1.Hook) bool { return h.When == point })
}

// Template is a user's Job template, and the field that holds it.
type Template struct {
	Field string
	Raw   runtime.RawExtension
}

// Templates lists those of the executor and the hooks.
func Templates(spec *v1alpha1.ClusterUpgradeSpec) []Template {
	var templates []Template
	if job := spec.Executor.Job; job != nil {
		templates = append(templates, Template{"executor.job.template", job.Template})
	}
	if replace := spec.Executor.Replace; replace != nil {
		templates = append(templates, Template{"executor.replace.create", replace.Create}, Template{"executor.replace.remove", replace.Remove})
	}
	for i, h := range spec.Hooks {
		templates = append(templates, Template{fmt.Sprintf("hooks[%d].template", i), h.Template})
	}
	return templates
}
