package preflight

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
)

// firstWithoutCgroupV1 is the first minor that refuses cgroup v1 unless told otherwise.
const firstWithoutCgroupV1 = 35

// Node judges one node's facts, from a probe that was given these hops.
// clusterConfiguration is that key of the ConfigMap kube-system/kubeadm-config, or
// empty if there is none; only a control-plane node needs it.
func Node(name string, facts host.Facts, hops []string, clusterConfiguration string) []v1alpha1.Finding {
	var found findings
	if facts.Kubeadm {
		found.checkPackages(facts, hops)
		found.checkDisks(facts.Disks)
		found.checkManifests(facts)
		found.checkCgroups(facts, hops)
		found.checkFlags(facts, clusterConfiguration)
	} else {
		found.block(checkKubeadm, "kubeadm does not manage this node (it lacks kubeadm or /var/lib/kubelet/kubeadm-flags.env); use the job or replace executor")
	}
	for i := range found {
		found[i].Node = name
	}
	return found
}

func (f *findings) checkPackages(facts host.Facts, hops []string) {
	if facts.PackageManager == "" {
		f.block(checkPackages, "kubeadm and the kubelet were not installed by apt or dnf; use the job or replace executor")
		return
	}
	for _, hop := range hops {
		switch i := slices.IndexFunc(facts.Packages, func(a host.Availability) bool { return a.Wanted == hop || a.Found == hop }); {
		case i < 0:
			f.block(checkPackages, "the probe did not look for %s", hop)
		case facts.Packages[i].Found == "":
			f.block(checkPackages, "%s cannot install %s: %s", facts.PackageManager, hop, facts.Packages[i].Error)
		}
	}
}

func (f *findings) checkDisks(disks []host.Disk) {
	for _, disk := range disks {
		if disk.Free < disk.Needed {
			f.block(checkDisk, "%s has %s free and an upgrade needs about %s; make room", disk.Path, mebibytes(disk.Free), mebibytes(disk.Needed))
		}
	}
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%d MiB", bytes>>20) }

func (f *findings) checkManifests(facts host.Facts) {
	for _, stray := range facts.StrayManifests {
		// Only kubeadm's own pods are restarted by an upgrade, and waited for.
		report := f.warn
		if slices.Contains([]string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}, stray.Pod) {
			report = f.block
		}
		report(checkManifests, "%s defines a second %s, and the kubelet may run either; move it out of that directory", stray.Path, stray.Pod)
	}
	if facts.Truncated {
		f.warn(checkManifests, "the node has more stray manifests or API server flags than a probe can report, so some went unchecked")
	}
}

func (f *findings) checkCgroups(facts host.Facts, hops []string) {
	if !facts.CgroupV1 || len(hops) == 0 {
		return
	}
	target := hops[len(hops)-1]
	switch parsed, err := version.ParseGeneric(target); {
	case err != nil || parsed.Minor() < firstWithoutCgroupV1:
	case facts.CgroupV1Allowed:
		f.warn(checkCgroups, "the node uses cgroup v1; kubeadm %s needs --ignore-preflight-errors=SystemVerification, and failCgroupV1: false in the kubelet-config ConfigMap", target)
	default:
		f.block(checkCgroups, "the node uses cgroup v1, on which the kubelet of %s does not start; boot it with cgroup v2", target)
	}
}
