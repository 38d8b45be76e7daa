package preflight

import (
	"bytes"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/words"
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
			f.block(checkDisk, "%s has %d MiB free and an upgrade needs about %d MiB; make room", disk.Path, disk.Free>>20, disk.Needed>>20)
		}
	}
}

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

// kubeadmConfig is as much of a ClusterConfiguration as we read.
type kubeadmConfig struct {
	APIServer struct {
		ExtraArgs extraArgs `json:"extraArgs"`
	} `json:"apiServer"`
}

type extraArgs []host.Flag

// UnmarshalJSON reads the list of kubeadm's v1beta4, or the map of v1beta3.
func (e *extraArgs) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("{")) {
		var byName map[string]string
		err := json.Unmarshal(data, &byName)
		for name, value := range byName {
			*e = append(*e, host.NewFlag(name, value))
		}
		return err
	}
	var list []struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	}
	err := json.Unmarshal(data, &list)
	for _, arg := range list {
		*e = append(*e, host.NewFlag(arg.Name, arg.Value))
	}
	return err
}

// checkFlags finds hand edits of the API server's manifest, which kubeadm writes
// afresh from its configuration. They only warn, since --patches may put them back.
func (f *findings) checkFlags(facts host.Facts, clusterConfiguration string) {
	if !facts.ControlPlane {
		return
	}
	if clusterConfiguration == "" {
		f.block(checkKubeadm, "the ConfigMap kube-system/kubeadm-config has no ClusterConfiguration, which kubeadm needs; restore it with kubeadm init phase upload-config")
		return
	}
	var config kubeadmConfig
	if err := yaml.Unmarshal([]byte(clusterConfiguration), &config); err != nil {
		f.block(checkKubeadm, "cannot read the ClusterConfiguration in kube-system/kubeadm-config: %v", err)
		return
	}
	var lost []string
	for _, flag := range facts.APIServerFlags {
		if !slices.Contains(config.APIServer.ExtraArgs, flag) {
			lost = append(lost, flag.Name())
		}
	}
	if slices.Sort(lost); len(lost) > 0 {
		f.warn(checkFlags, "kubeadm would drop or change the API server's %s; add them to apiServer.extraArgs in kube-system/kubeadm-config, unless a kubeadm patch sets them",
			words.Some(slices.Compact(lost), 12))
	}
}
