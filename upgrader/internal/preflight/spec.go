package preflight

import (
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
)

// Spec finds what the CRD's schema cannot.
func Spec(spec *v1alpha1.ClusterUpgradeSpec) []v1alpha1.Finding {
	findings := checkExecutor(spec)
	check := func(field string, err error) {
		if err != nil {
			findings = append(findings, Blocker("spec", "", "%s: %v", field, err))
		}
	}
	_, err := metav1.LabelSelectorAsSelector(spec.Nodes)
	check("nodes", err)
	check("kubeadm.applyFlags", host.ValidateKubeadmFlags(spec.Kubeadm.ApplyFlags))
	check("kubeadm.nodeFlags", host.ValidateKubeadmFlags(spec.Kubeadm.NodeFlags))
	for i, p := range spec.Pools {
		_, err := metav1.LabelSelectorAsSelector(&p.Selector)
		check(fmt.Sprintf("pools[%d].selector", i), err)
		if p.Name == cluster.ControlPlanePool || p.Name == cluster.LastPool {
			check(fmt.Sprintf("pools[%d].name", i), fmt.Errorf("every run has a pool named %s already", p.Name))
		}
	}
	for i, h := range spec.Hooks {
		check(fmt.Sprintf("hooks[%d].from", i), checkRange(h.From))
		check(fmt.Sprintf("hooks[%d].to", i), checkRange(h.To))
	}
	return findings
}

func checkRange(constraint string) error {
	if _, err := semver.NewConstraint(constraint); constraint != "" && err != nil {
		return fmt.Errorf(`%q is no range of versions such as "1.33.x" or ">=1.32.0 <1.34.0"`, constraint)
	}
	return nil
}

// EmptySelections are most likely typing mistakes.
func EmptySelections(view *cluster.View) []v1alpha1.Finding {
	var findings []v1alpha1.Finding
	if !slices.ContainsFunc(view.Nodes, view.Selects) {
		findings = append(findings, Warning("spec", "", "spec.nodes selects no node"))
	}
	for _, p := range view.Run.Spec.Pools {
		if len(view.Members(p.Name, view.Nodes)) == 0 {
			findings = append(findings, Warning("spec", "", "pool %s has no node", p.Name))
		}
	}
	for _, skip := range view.Run.Spec.Skip {
		if view.NodeNamed(skip.Node) == nil {
			findings = append(findings, Warning("spec", "", "spec.skip names %s, which is no node", skip.Node))
		}
	}
	return findings
}

// checkExecutor says what an executor of the user's own leaves out.
func checkExecutor(spec *v1alpha1.ClusterUpgradeSpec) []v1alpha1.Finding {
	reboots := spec.Reboot == v1alpha1.RebootIfRequired || spec.Reboot == v1alpha1.RebootAlways
	switch {
	case spec.Executor.BuiltIn():
		return nil
	case spec.Version == "" && spec.Executor.Replace != nil:
		return []v1alpha1.Finding{Blocker("executor", "", "the replace executor does not reboot nodes; set version")}
	case spec.Version == "" && !runstate.RebootsAlways(spec):
		return []v1alpha1.Finding{Blocker("executor", "", "only host and ssh can read a reboot sentinel; use one of them, or reboot: Always")}
	case spec.Version == "":
		return nil
	}
	findings := []v1alpha1.Finding{Warning("executor", "", "left out, since they need host or ssh: the checks of packages, disk space, static pod manifests and API server flags")}
	if reboots && !runstate.RebootsAlways(spec) {
		findings = append(findings, Warning("executor", "", "no node will be rebooted: this executor cannot do reboot: %s", spec.Reboot))
	}
	return findings
}

// AbsentMembers finds members of etcd whose Node was deleted before the run began.
// They are counted first, since only kubeadm's default names a member after its node.
func AbsentMembers(view *cluster.View, facts host.Facts) []v1alpha1.Finding {
	absent := slices.DeleteFunc(slices.Clone(facts.EtcdMembers), func(name string) bool { return view.NodeNamed(name) != nil })
	nodes := view.Members(cluster.ControlPlanePool, view.Nodes)
	if len(absent) == 0 || len(facts.EtcdMembers) <= len(nodes) {
		return nil
	}
	return []v1alpha1.Finding{Blocker("etcd", "", "etcd has %d members and the control plane %s, so none can be spared. No Node is named %s: bring it back, or remove the member",
		len(facts.EtcdMembers), words.Count(len(nodes), "node"), words.Sorted(absent))}
}

// Drain turns the forecast of a drain into findings.
func Drain(forecast drain.Result) []v1alpha1.Finding {
	var findings []v1alpha1.Finding
	if slices.ContainsFunc(forecast.In(drain.Evicting, drain.Waiting, drain.Surging, drain.Deleting), func(pod drain.Verdict) bool { return pod.EmptyDir }) {
		// It names no node, so that it is said once.
		findings = append(findings, Warning("drain", "", "pods will lose their emptyDir data; drain.deleteEmptyDirData: false lists them as blockers"))
	}
	for _, pod := range forecast.In(drain.Blocked, drain.Waiting, drain.Deleting) {
		switch {
		case pod.State == drain.Blocked && pod.Reason == drain.ReasonUnmanaged:
			findings = append(findings, Blocker("drain", forecast.Node, "%s/%s: %s; remove it, or set drain.force", pod.Namespace, pod.Name, pod.Message))
		case pod.State == drain.Blocked && pod.Reason == drain.ReasonEmptyDir:
			findings = append(findings, Blocker("drain", forecast.Node, "%s/%s: %s; remove it, or set drain.deleteEmptyDirData", pod.Namespace, pod.Name, pod.Message))
		case pod.State == drain.Blocked && pod.Reason == drain.ReasonBudgetTooTight:
			findings = append(findings, Blocker("drain", forecast.Node, "%s (in a run, set drain.onBlocked)", pod))
		case pod.State == drain.Blocked:
			findings = append(findings, Blocker("drain", forecast.Node, "%s", pod))
		case pod.Reason != drain.ReasonCritical && pod.Reason != drain.ReasonRunsToEnd:
			findings = append(findings, Warning("drain", forecast.Node, "%s", pod))
		}
	}
	return findings
}
