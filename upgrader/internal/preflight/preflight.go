// Package preflight judges whether an upgrade can begin. It reads and changes
// nothing: the controller gathers the facts.
//
//	hops, findings := preflight.Hops(components, spec.Version, spec.Via)
//	// Probe one node for the hops, then:
//	hops = preflight.Resolve(hops, facts)
//	// Probe each node for the hops, now exact, and as each report comes in:
//	findings = append(findings, preflight.Node(name, facts, hops, rehearsal)...)
package preflight

import (
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
)

// The names of the checks, as findings show them.
const (
	checkVersion     = "version"
	checkSkew        = "skew"
	checkKubeadm     = "kubeadm"
	checkPackages    = "packages"
	checkDisk        = "disk"
	checkManifests   = "manifests"
	checkCgroups     = "cgroups"
	checkRemovedAPIs = "removed-apis"
)

// findings collects results.
type findings []v1alpha1.Finding

func (f *findings) block(check, format string, args ...any) {
	*f = append(*f, Blocker(check, "", format, args...))
}

func (f *findings) warn(check, format string, args ...any) {
	*f = append(*f, Warning(check, "", format, args...))
}

// ExecutorCheck finds that the executor cannot reach a node's host.
const ExecutorCheck = "executor"

// Blocker is a finding that stops a run. Node may be empty.
func Blocker(check, node, format string, args ...any) v1alpha1.Finding {
	return v1alpha1.Finding{Severity: v1alpha1.SeverityBlocker, Check: check, Node: node, Message: fmt.Sprintf(format, args...)}
}

// Warning is a finding that does not.
func Warning(check, node, format string, args ...any) v1alpha1.Finding {
	return v1alpha1.Finding{Severity: v1alpha1.SeverityWarning, Check: check, Node: node, Message: fmt.Sprintf(format, args...)}
}

func (f *findings) blocked() bool {
	return slices.ContainsFunc(*f, func(finding v1alpha1.Finding) bool { return finding.Severity == v1alpha1.SeverityBlocker })
}

// Spec finds what the CRD's schema cannot.
func Spec(spec *v1alpha1.ClusterUpgradeSpec) []v1alpha1.Finding {
	var found findings
	found.checkExecutor(spec)
	check := func(field string, err error) {
		if err != nil {
			found.block("spec", "%s: %v", field, err)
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
	for i := range spec.Requires {
		_, err := runstate.GateOf(&spec.Requires[i])
		check("requires", err)
	}
	for i, h := range spec.Hooks {
		check(fmt.Sprintf("hooks[%d].from", i), checkRange(h.From))
		check(fmt.Sprintf("hooks[%d].to", i), checkRange(h.To))
	}
	return found
}

func checkRange(constraint string) error {
	if _, err := semver.NewConstraint(constraint); constraint != "" && err != nil {
		return fmt.Errorf(`%q is no range of versions such as "1.33.x" or ">=1.32.0 <1.34.0"`, constraint)
	}
	return nil
}

// EmptySelections are most likely typing mistakes.
func EmptySelections(view *cluster.View) []v1alpha1.Finding {
	var found findings
	switch spec := &view.Run.Spec; {
	case spec.Nodes == nil || slices.ContainsFunc(view.Nodes, view.Selects):
	case spec.Version == "":
		found.block("spec", "spec.nodes selects no node")
	default:
		found.warn("spec", "spec.nodes selects no node, so only the control plane is upgraded")
	}
	for _, p := range view.Run.Spec.Pools {
		if len(view.Members(p.Name, view.Nodes)) == 0 {
			found.warn("spec", "pool %s has no node", p.Name)
		}
	}
	for _, skip := range view.Run.Spec.Skip {
		if view.NodeNamed(skip.Node) == nil {
			found.warn("spec", "spec.skip names %s, which is no node", skip.Node)
		}
	}
	return found
}

// LeftOut names the nodes that the run selects, and will not work on.
func LeftOut(view *cluster.View) []v1alpha1.Finding {
	dead := slices.DeleteFunc(slices.Clone(view.Nodes), func(node *corev1.Node) bool { return !view.Selects(node) || view.Covers(node) })
	if len(dead) == 0 {
		return nil
	}
	return []v1alpha1.Finding{Warning("nodes", "", "%s: %s", runstate.DeadAndIgnored, words.Sorted(cluster.NodeNames(dead)))}
}

// checkExecutor says what an executor of the user's own leaves out.
func (f *findings) checkExecutor(spec *v1alpha1.ClusterUpgradeSpec) {
	reboots := spec.Reboot == v1alpha1.RebootIfRequired || spec.Reboot == v1alpha1.RebootAlways
	switch {
	case spec.Executor.BuiltIn():
	case spec.Version != "":
		f.warn("executor", "left out, since they need host or ssh: the checks of packages, disk space and static pod manifests, and the rehearsal")
		if reboots && !runstate.RebootsAlways(spec) {
			f.warn("executor", "no node will be rebooted: this executor cannot do reboot: %s", spec.Reboot)
		}
	case spec.Executor.Replace != nil:
		f.block("executor", "the replace executor does not reboot nodes; set version")
	case !runstate.RebootsAlways(spec):
		f.block("executor", "only host and ssh can read a reboot sentinel; use one of them, or reboot: Always")
	}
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
	var found findings
	for _, pod := range forecast.In(drain.Blocked, drain.Waiting, drain.Deleting) {
		switch {
		case pod.State == drain.Blocked && pod.Reason == drain.ReasonUnmanaged:
			found = append(found, Blocker("drain", forecast.Node, "%s/%s: %s; remove it, or set drain.force", pod.Namespace, pod.Name, pod.Message))
		case pod.State == drain.Blocked && pod.Reason == drain.ReasonEmptyDir:
			found = append(found, Blocker("drain", forecast.Node, "%s/%s: %s; remove it, or set drain.deleteEmptyDirData", pod.Namespace, pod.Name, pod.Message))
		case pod.State == drain.Blocked && pod.Reason == drain.ReasonBudgetTooTight:
			found = append(found, Blocker("drain", forecast.Node, "%s (in a run, set drain.onBlocked)", pod))
		case pod.State == drain.Blocked:
			found = append(found, Blocker("drain", forecast.Node, "%s", pod))
		case pod.Reason != drain.ReasonCritical && pod.Reason != drain.ReasonRunsToEnd:
			found = append(found, Warning("drain", forecast.Node, "%s", pod))
		}
	}
	return found
}
