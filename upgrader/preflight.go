package upgrader

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/preflight"
	"github.com/nodegate/nodegate/internal/release"
	"github.com/nodegate/nodegate/internal/words"
)

// enoughBlockers ends the visits early: an executor that works nowhere need not be tried on 5,000 nodes.
const enoughBlockers = 20

// checkCluster begins the plan with what can be told without asking any node.
func (t *task) checkCluster(ctx context.Context) (outcome, error) {
	// Some checks depend on the policy, and on what its gates say.
	if err := t.keeper.Ready(); err != nil {
		return outcome{}, err
	}
	status := &t.run.Status
	status.Plan, status.Hop, status.Unneeded, status.RebootDue = v1alpha1.Plan{}, 0, "", ""
	if err := t.readControlPlane(ctx); err != nil {
		return outcome{}, err
	}
	if t.run.Spec.Version != "" {
		if err := t.checkVersions(ctx); err != nil {
			return outcome{}, err
		}
	}
	t.find(checkSpec(&t.run.Spec)...)
	t.find(t.emptySelections()...)
	if err := t.checkReferences(ctx); err != nil {
		return outcome{}, err
	}
	if status.Plan.Blocked() {
		return jump(stepPlan), nil
	}
	t.listPlannedNodes()
	return done, nil
}

func (t *task) checkVersions(ctx context.Context) error {
	observed, err := t.observedVersions()
	if err != nil {
		return err
	}
	spec, plan := &t.run.Spec, &t.run.Status.Plan
	for _, c := range observed {
		if !c.LeftOut && (plan.From == "" || release.Behind(c.Version, plan.From)) {
			plan.From = c.Version
		}
	}
	hops, findings := preflight.Hops(observed, spec.Version, spec.Via)
	plan.Hops = hops
	t.find(findings...)

	if _, err := t.kubeadmConfiguration(ctx); apierrors.IsNotFound(err) && spec.Executor.BuiltIn() {
		t.find(blocker("kubeadm", "", "kubeadm does not manage this cluster: kube-system has no ConfigMap kubeadm-config. Use the job or replace executor"))
	} else if client.IgnoreNotFound(err) != nil {
		return err
	}
	metrics, err := t.clientset.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		t.find(warning("removed-apis", "", "left out, because the API server's metrics cannot be read: %v", err))
		return nil
	}
	t.find(preflight.RemovedAPIs(metrics, spec.Version)...)
	return nil
}

// observedVersions takes the control plane's version from its static pods. Where
// it has none, as in k3s, it is that of its nodes; where it has no nodes, the API server's own word.
func (t *task) observedVersions() ([]preflight.Component, error) {
	var observed []preflight.Component
	for _, c := range t.components {
		if c.name != "etcd" {
			observed = append(observed, preflight.Component{Name: c.name, Node: c.node, Version: c.version})
		}
	}
	hasStaticPods := len(observed) > 0
	for _, node := range t.nodes {
		version := node.Status.NodeInfo.KubeletVersion
		observed = append(observed, preflight.Component{Name: preflight.Kubelet, Node: node.Name, Version: version, LeftOut: !t.covers(node)})
		if gates.IsControlPlane(node) && !hasStaticPods {
			observed = append(observed, preflight.Component{Name: "control plane", Node: node.Name, Version: version})
		}
	}
	if slices.ContainsFunc(t.nodes, gates.IsControlPlane) {
		return observed, nil
	}
	server, err := t.apiServerVersion()
	if err == nil && release.Behind(server, release.WithoutBuild(string(t.run.Spec.Version))) {
		t.find(blocker("skew", "", hostedAndBehind, server))
	}
	return append(observed, preflight.Component{Name: "kube-apiserver", Version: server}), err
}

func (p *pass) kubeadmConfiguration(ctx context.Context) (string, error) {
	var config corev1.ConfigMap
	if err := p.live.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "kubeadm-config"}, &config); err != nil {
		return "", fmt.Errorf("reading kubeadm's configuration: %w", err)
	}
	return config.Data["ClusterConfiguration"], nil
}

// resolveHops asks one node for the newest patch of each minor on the way.
func (t *task) resolveHops(ctx context.Context) (outcome, error) {
	plan := &t.run.Status.Plan
	if first := slices.IndexFunc(t.nodes, isReady); first >= 0 && t.run.Spec.Executor.BuiltIn() {
		facts, out, err := (&task{pass: t.pass, at: t.at, node: t.nodes[first]}).probe(ctx, plan.Hops)
		switch {
		case err != nil || out.result == resultBusy:
			return out, err
		case out.result == resultFailed:
			t.find(blocker("executor", t.nodes[first].Name, "%s", out.message))
		default:
			plan.Hops = preflight.Resolve(plan.Hops, facts)
			for _, missing := range facts.Packages {
				if missing.Error != "" && len(preflight.Unresolved([]string{missing.Wanted})) > 0 {
					t.find(blocker("packages", t.nodes[first].Name, "cannot install %s: %s", missing.Wanted, missing.Error))
				}
			}
		}
	}
	if t.find(preflight.Unresolved(plan.Hops)...); plan.Blocked() {
		return jump(stepPlan), nil
	}
	return done, nil
}

func (t *task) checkNodes(ctx context.Context) (outcome, error) {
	if len(blockers(&t.run.Status.Plan)) >= enoughBlockers {
		return done, nil
	}
	if err := t.readControlPlane(ctx); err != nil {
		return outcome{}, err
	}
	return t.eachNode(ctx, t.planned(), (*task).checkNode)
}

func (t *task) checkNode(ctx context.Context) (outcome, error) {
	if !isReady(t.node) {
		t.find(warning("ready", t.node.Name, "not Ready, so it was not checked; the run will wait for it"))
		return done, nil
	}
	if t.run.Spec.Executor.BuiltIn() {
		if out, err := t.checkHost(ctx); err != nil || out.result != resultDone {
			return out, err
		}
	}
	if nodeSet(t.run.Status.Unneeded).has(t.node.UID) {
		return done, nil
	}
	if t.node.Spec.Unschedulable {
		t.find(warning("cordon", t.node.Name, "it is cordoned, and will stay so; unless that is the run's own author's doing, the run leaves it alone until it is uncordoned"))
	}
	return done, t.checkDrain(ctx)
}

func (t *task) checkHost(ctx context.Context) (outcome, error) {
	hops := slices.DeleteFunc(slices.Clone(t.run.Status.Plan.Hops), func(hop string) bool { return !t.behind(t.node, hop) })
	facts, out, err := t.probe(ctx, hops)
	switch {
	case err != nil || out.result == resultBusy:
		return out, err
	case out.result == resultFailed:
		t.find(blocker("executor", t.node.Name, "%s", out.message))
	case len(hops) > 0:
		configuration, err := t.kubeadmConfiguration(ctx)
		if err != nil {
			return outcome{}, err
		}
		t.find(preflight.Node(t.node.Name, facts, hops, configuration)...)
	case readsSentinel(&t.run.Spec) && !facts.RebootRequired:
		t.markUnneeded(t.node)
		return done, nil
	}
	t.find(t.absentMembers(facts)...)
	return done, nil
}

// absentMembers finds members of etcd whose Node was deleted before the run began.
// They are counted first, since only kubeadm's default names a member after its node.
func (f *fleet) absentMembers(facts host.Facts) []v1alpha1.Finding {
	absent := slices.DeleteFunc(slices.Clone(facts.EtcdMembers), func(name string) bool { return f.nodeNamed(name) != nil })
	nodes := f.members(controlPlanePool, v1alpha1.OrderByName, f.nodes)
	if len(absent) == 0 || len(facts.EtcdMembers) <= len(nodes) {
		return nil
	}
	return []v1alpha1.Finding{blocker("etcd", "", "etcd has %d members and the control plane %s, so none can be spared. No Node is named %s: bring it back, or remove the member",
		len(facts.EtcdMembers), words.Count(len(nodes), "node"), some(absent))}
}

func (t *task) checkDrain(ctx context.Context) error {
	options, awaited := t.drainOptions(), awaitedByGates(t.keeper.Preview(t.claim(t.node)), t.keeper.Policy())
	options.Leave = func(pod *corev1.Pod) bool { return t.stays(pod) || awaited(pod) }
	forecast, err := drain.Forecast(ctx, t.clientset, t.node.Name, options)
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("forecasting the drain of %s: %w", t.node.Name, err)
	}
	t.find(drainFindings(forecast)...)
	plan := &t.run.Status.Plan
	if i := slices.IndexFunc(plan.Nodes, func(node v1alpha1.PlannedNode) bool { return node.Name == t.node.Name }); i >= 0 {
		plan.Nodes[i].Evictions = count(forecast.Remaining())
	}
	return nil
}

// awaitedByGates tells the pods that will have ended before the drain, because a noPods gate waits for them.
func awaitedByGates(verdict gates.Verdict, policy *gates.Policy) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(policy.Gates, func(gate gates.Gate) bool {
			asked := slices.ContainsFunc(verdict.Gates, func(r gates.Result) bool {
				return r.Name == gate.Name && (r.Override == "" || r.State != gates.Open)
			})
			return asked && gate.NoPods != nil && cmp.Or(gate.NoPods.Namespace, pod.Namespace) == pod.Namespace && gate.NoPods.Selector.Matches(pod.Labels)
		})
	}
}

func drainFindings(forecast drain.Result) []v1alpha1.Finding {
	var findings []v1alpha1.Finding
	if slices.ContainsFunc(forecast.In(drain.Evicting, drain.Waiting, drain.Surging, drain.Deleting), func(pod drain.Verdict) bool { return pod.EmptyDir }) {
		// It names no node, so that it is said once.
		findings = append(findings, warning("drain", "", "pods will lose their emptyDir data; drain.deleteEmptyDirData: false lists them as blockers"))
	}
	for _, pod := range forecast.In(drain.Blocked, drain.Waiting, drain.Deleting) {
		switch {
		case pod.State == drain.Blocked && pod.Reason == drain.ReasonUnmanaged:
			findings = append(findings, blocker("drain", forecast.Node, "%s/%s: %s; remove it, or set drain.force", pod.Namespace, pod.Name, pod.Message))
		case pod.State == drain.Blocked && pod.Reason == drain.ReasonEmptyDir:
			findings = append(findings, blocker("drain", forecast.Node, "%s/%s: %s; remove it, or set drain.deleteEmptyDirData", pod.Namespace, pod.Name, pod.Message))
		case pod.State == drain.Blocked && pod.Reason == drain.ReasonBudgetTooTight:
			findings = append(findings, blocker("drain", forecast.Node, "%s (a run's ladder is drain.onBlocked)", pod))
		case pod.State == drain.Blocked:
			findings = append(findings, blocker("drain", forecast.Node, "%s", pod))
		case pod.Reason != drain.ReasonCritical && pod.Reason != drain.ReasonRunsToEnd:
			findings = append(findings, warning("drain", forecast.Node, "%s", pod))
		}
	}
	return findings
}
