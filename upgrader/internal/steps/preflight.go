package steps

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/release"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
	"github.com/nodegate/nodegate/upgrader/internal/preflight"
)

// checkCluster begins the plan with what can be told without asking any node.
func checkCluster(ctx context.Context, s *scope) (machine.Outcome, error) {
	// Some checks depend on the policy, and on what its gates say.
	if _, _, err := s.view.Gates(nil); err != nil {
		return machine.Outcome{}, err
	}
	if _, err := readControlPlane(ctx, s); err != nil {
		return machine.Outcome{}, err
	}
	if s.spec.Version != "" {
		if err := checkVersions(ctx, s); err != nil {
			return machine.Outcome{}, err
		}
	}
	for i := range s.spec.Requires {
		// The plan shows them from memory.
		if requirement := &s.spec.Requires[i]; runstate.Needs(string(s.spec.Version), requirement) {
			s.env.AwaitRequirement(ctx, requirement)
		}
	}
	s.find(preflight.Spec(s.spec)...)
	s.find(preflight.EmptySelections(s.view)...)
	s.find(preflight.LeftOut(s.view)...)
	return machine.Done, checkReferences(ctx, s)
}

func checkVersions(ctx context.Context, s *scope) error {
	observed, err := observedVersions(s)
	if err != nil {
		return err
	}
	spec, report := s.spec, s.report
	for _, c := range observed {
		if !c.LeftOut && (report.From == "" || release.Behind(c.Version, report.From)) {
			report.From = c.Version
		}
	}
	hops, findings := preflight.Hops(observed, spec.Version, spec.Via)
	report.Hops = hops
	s.find(findings...)

	if _, err := kubeadmConfiguration(ctx, s); apierrors.IsNotFound(err) && spec.Executor.BuiltIn() {
		s.find(preflight.Blocker("kubeadm", "", "kubeadm does not manage this cluster: kube-system has no ConfigMap kubeadm-config. Use the job or replace executor"))
	} else if client.IgnoreNotFound(err) != nil {
		return err
	}
	metrics, err := s.env.Clientset.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		s.find(preflight.Warning("removed-apis", "", "left out, because the API server's metrics cannot be read: %v", err))
		return nil
	}
	s.find(preflight.RemovedAPIs(metrics, spec.Version)...)
	return nil
}

// observedVersions takes the control plane's version from its static pods. Where
// it has none, as in k3s, it is that of its nodes; where it has no nodes, the API server's own word.
func observedVersions(s *scope) ([]preflight.Component, error) {
	var observed []preflight.Component
	for _, c := range s.view.Components {
		if c.Name != "etcd" {
			observed = append(observed, preflight.Component{Name: c.Name, Node: c.Node, Version: c.Version})
		}
	}
	hasStaticPods := len(observed) > 0
	for _, node := range s.view.Nodes {
		version := node.Status.NodeInfo.KubeletVersion
		observed = append(observed, preflight.Component{Name: preflight.Kubelet, Node: node.Name, Version: version, LeftOut: !s.view.Covers(node)})
		if gates.IsControlPlane(node) && !hasStaticPods {
			observed = append(observed, preflight.Component{Name: "control plane", Node: node.Name, Version: version})
		}
	}
	if slices.ContainsFunc(s.view.Nodes, gates.IsControlPlane) {
		return observed, nil
	}
	server, err := apiServerVersion(s)
	if err == nil && release.Behind(server, release.WithoutBuild(string(s.spec.Version))) {
		s.find(preflight.Blocker("skew", "", machine.HostedAndBehind, server))
	}
	return append(observed, preflight.Component{Name: "kube-apiserver", Version: server}), err
}

func kubeadmConfiguration(ctx context.Context, s *scope) (string, error) {
	var config corev1.ConfigMap
	if err := s.env.Client.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "kubeadm-config"}, &config); err != nil {
		return "", fmt.Errorf("reading kubeadm's configuration: %w", err)
	}
	return config.Data["ClusterConfiguration"], nil
}

// resolveHops asks one node for the newest patch of each minor on the way.
func resolveHops(ctx context.Context, s *scope) (machine.Outcome, error) {
	hops := s.view.Run.Status.Plan.Hops
	if first := slices.IndexFunc(s.view.Nodes, kube.NodeReady); first >= 0 && s.spec.Executor.BuiltIn() {
		facts, out, err := probeNode(ctx, s.on(s.view.Nodes[first]), &host.Probe{Versions: hops})
		switch {
		case err != nil || out.Result == machine.ResultBusy:
			return out, err
		case out.Result == machine.ResultFailed:
			s.find(preflight.Blocker(preflight.ExecutorCheck, s.view.Nodes[first].Name, "%s", out.Message))
		default:
			hops = preflight.Resolve(hops, facts)
			for _, missing := range facts.Packages {
				if missing.Error != "" && len(preflight.Unresolved([]string{missing.Wanted})) > 0 {
					s.find(preflight.Blocker("packages", s.view.Nodes[first].Name, "cannot install %s: %s", missing.Wanted, missing.Error))
				}
			}
		}
	}
	s.report.Hops = hops
	return machine.Done, nil
}

// resolveCatchUp finds the hops that bring the oldest node level. It asks that node for the patches that the spec does not name.
func resolveCatchUp(ctx context.Context, s *scope) (machine.Outcome, error) {
	oldest := s.view.OldestLate()
	s.report.Hops = preflight.CatchUp(s.view.Run.Status.Plan.Hops, oldest.Status.NodeInfo.KubeletVersion, s.spec.Via)
	if len(preflight.Unresolved(s.report.Hops)) == 0 || !s.spec.Executor.BuiltIn() {
		return machine.Done, nil
	}
	facts, out, err := probeNode(ctx, s.on(oldest), &host.Probe{Versions: s.report.Hops})
	s.report.Hops = preflight.Resolve(s.report.Hops, facts)
	return out.About(oldest.Name), err
}

func checkNodes(ctx context.Context, s *scope) (machine.Outcome, error) {
	s.report.Evictions = map[string]int32{}
	if _, err := readControlPlane(ctx, s); err != nil {
		return machine.Outcome{}, err
	}
	return eachNode(ctx, s, s.view.Planned(), checkNode)
}

func checkNode(ctx context.Context, s *scope) (machine.Outcome, error) {
	if !kube.NodeReady(s.node) {
		s.find(preflight.Warning("ready", s.node.Name, "not Ready, so it was not checked; the run will wait for it"))
		return machine.Done, nil
	}
	if s.spec.Executor.BuiltIn() {
		if out, err := checkHost(ctx, s); err != nil || !out.IsDone() {
			return out, err
		}
	}
	if slices.Contains(s.report.NeedNoReboot, s.node) {
		return machine.Done, nil
	}
	if s.node.Spec.Unschedulable {
		cordoned := strings.TrimSuffix("it is cordoned by "+kube.CordonOwner(s.node), " by ")
		s.find(preflight.Warning("cordon", s.node.Name, "%s, and will stay so; unless that is the run's own author's doing, the run leaves it alone until it is uncordoned", cordoned))
	}
	return machine.Done, checkDrain(ctx, s)
}

func checkHost(ctx context.Context, s *scope) (machine.Outcome, error) {
	hops := slices.DeleteFunc(slices.Clone(s.view.Run.Status.Plan.Hops), func(hop string) bool { return !s.view.Behind(s.node, hop) })
	probe := &host.Probe{Versions: hops}
	if len(hops) > 0 {
		// Which control-plane node goes first is not settled yet, so each rehearses that.
		rehearsal, err := rehearsalOf(ctx, s, hops[0], s.view.RoleOf(s.node) != v1alpha1.RoleWorker)
		if err != nil {
			return machine.Outcome{}, err
		}
		probe.Rehearsal = &rehearsal
	}
	facts, out, err := probeNode(ctx, s, probe)
	switch {
	case err != nil || out.Result == machine.ResultBusy:
		return out, err
	case out.Result == machine.ResultFailed:
		s.find(preflight.Blocker(preflight.ExecutorCheck, s.node.Name, "%s", out.Message))
	case len(hops) > 0:
		s.find(preflight.Node(s.node.Name, facts, hops, *probe.Rehearsal)...)
	case runstate.ReadsSentinel(s.spec) && !facts.RebootRequired:
		s.report.NeedNoReboot = append(s.report.NeedNoReboot, s.node)
		return machine.Done, nil
	}
	s.find(preflight.AbsentMembers(s.view, facts)...)
	return machine.Done, nil
}

// checkReferences tries what the spec names against the API server, changing nothing.
func checkReferences(ctx context.Context, s *scope) error {
	spec := s.spec
	for _, template := range runstate.Templates(spec) {
		if err := blockIfRefused(s, "spec", template.Field, tryTemplate(ctx, s, template.Raw)); err != nil {
			return err
		}
	}
	for i, workload := range spec.ScaleDownDuring {
		_, err := readScalable(ctx, s, workload)
		if err := blockIfRefused(s, "spec", fmt.Sprintf("scaleDownDuring[%d]", i), err); err != nil {
			return err
		}
	}
	changesControlPlane := slices.ContainsFunc(s.view.Nodes, func(node *corev1.Node) bool {
		return gates.IsControlPlane(node) && s.view.Behind(node, string(spec.Version))
	})
	switch {
	case !changesControlPlane:
	case spec.Snapshot.Skip:
		s.find(preflight.Warning("snapshot", "", "etcd will not be saved, because snapshot.skip is set"))
	case spec.Snapshot.CronJob != nil:
		_, err := readCronJob(ctx, s, *spec.Snapshot.CronJob)
		if apierrors.IsForbidden(err) {
			err = fmt.Errorf("add its namespace to the chart's upgrader.snapshotNamespaces: %w", err)
		}
		return blockIfRefused(s, "snapshot", "snapshot.cronJob", err)
	case !spec.Executor.BuiltIn():
		s.find(preflight.Blocker("snapshot", "", noSnapshot))
	}
	return nil
}

// blockIfRefused makes a blocker of the API server's answer, and returns an error that is no answer.
func blockIfRefused(s *scope, check, field string, err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		s.find(preflight.Blocker(check, "", "%s: %v", field, err))
		return nil
	}
	return err
}

func tryTemplate(ctx context.Context, s *scope, raw runtime.RawExtension) error {
	template, err := jobs.ParseTemplate(raw)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	return s.env.Client.Create(ctx, jobs.Build(template, s.view.Namespace, workOf(s, jobs.Probe)), client.DryRunAll)
}
