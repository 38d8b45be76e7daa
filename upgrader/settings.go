package upgrader

import (
	"time"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// Defaults live here and not in the CRD, so that a spec is stored as it was typed.

func jobTimeout(spec *v1alpha1.ClusterUpgradeSpec) time.Duration {
	// kubeadm may wait five minutes for each of four static pods, and as long again to roll back.
	return spec.Timeouts.Job.Or(45 * time.Minute)
}

func verifyTimeout(spec *v1alpha1.ClusterUpgradeSpec) time.Duration {
	return spec.Timeouts.Verify.Or(20 * time.Minute)
}

func rebootDelay(spec *v1alpha1.ClusterUpgradeSpec) time.Duration {
	return spec.RebootDelay.Or(30 * time.Second)
}

func readsSentinel(spec *v1alpha1.ClusterUpgradeSpec) bool {
	return spec.Reboot == v1alpha1.RebootIfRequired && spec.Executor.BuiltIn()
}

func rebootsAlways(spec *v1alpha1.ClusterUpgradeSpec) bool {
	return spec.Reboot == v1alpha1.RebootAlways && spec.Executor.Replace == nil
}
