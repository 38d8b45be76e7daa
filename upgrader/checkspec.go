package upgrader

import (
	"context"
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/jobs"
)

// checkSpec finds what the CRD's schema cannot.
func checkSpec(spec *v1alpha1.ClusterUpgradeSpec) []v1alpha1.Finding {
	findings := checkExecutor(spec)
	check := func(field string, err error) {
		if err != nil {
			findings = append(findings, blocker("spec", "", "%s: %v", field, err))
		}
	}
	_, err := metav1.LabelSelectorAsSelector(spec.Nodes)
	check("nodes", err)
	check("kubeadm.applyFlags", host.ValidateKubeadmFlags(spec.Kubeadm.ApplyFlags))
	check("kubeadm.nodeFlags", host.ValidateKubeadmFlags(spec.Kubeadm.NodeFlags))
	for i, p := range spec.Pools {
		_, err := metav1.LabelSelectorAsSelector(&p.Selector)
		check(fmt.Sprintf("pools[%d].selector", i), err)
		if p.Name == controlPlanePool || p.Name == lastPool {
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

// emptySelections are most likely typing mistakes.
func (f *fleet) emptySelections() []v1alpha1.Finding {
	var findings []v1alpha1.Finding
	if !slices.ContainsFunc(f.nodes, f.selects) {
		findings = append(findings, warning("spec", "", "spec.nodes selects no node"))
	}
	for _, p := range f.run.Spec.Pools {
		if len(f.members(p.Name, v1alpha1.OrderByName, f.nodes)) == 0 {
			findings = append(findings, warning("spec", "", "pool %s has no node", p.Name))
		}
	}
	for _, skip := range f.run.Spec.Skip {
		if f.nodeNamed(skip.Node) == nil {
			findings = append(findings, warning("spec", "", "spec.skip names %s, which is no node", skip.Node))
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
		return []v1alpha1.Finding{blocker("executor", "", "the replace executor does not reboot nodes; set version")}
	case spec.Version == "" && !rebootsAlways(spec):
		return []v1alpha1.Finding{blocker("executor", "", "only host and ssh can read a reboot sentinel; use one of them, or reboot: Always")}
	case spec.Version == "":
		return nil
	}
	findings := []v1alpha1.Finding{warning("executor", "", "left out, since they need host or ssh: the checks of packages, disk space, static pod manifests and API server flags")}
	if reboots && !rebootsAlways(spec) {
		findings = append(findings, warning("executor", "", "no node will be rebooted: this executor cannot do reboot: %s", spec.Reboot))
	}
	return findings
}

// checkReferences tries what the spec names against the API server, changing nothing.
func (t *task) checkReferences(ctx context.Context) error {
	spec := &t.run.Spec
	for _, template := range templatesOf(spec) {
		if err := t.blockIfRefused("spec", template.field, t.tryTemplate(ctx, template.raw)); err != nil {
			return err
		}
	}
	for i, workload := range spec.ScaleDownDuring {
		_, err := t.readParkable(ctx, workload)
		if err := t.blockIfRefused("spec", fmt.Sprintf("scaleDownDuring[%d]", i), err); err != nil {
			return err
		}
	}
	changesControlPlane := slices.ContainsFunc(t.nodes, func(node *corev1.Node) bool {
		return gates.IsControlPlane(node) && t.behind(node, string(spec.Version))
	})
	switch {
	case !changesControlPlane:
	case spec.Snapshot.Skip:
		t.find(warning("snapshot", "", "etcd will not be saved, because snapshot.skip is set"))
	case spec.Snapshot.CronJob != nil:
		_, err := t.readCronJob(ctx, *spec.Snapshot.CronJob)
		if apierrors.IsForbidden(err) {
			err = fmt.Errorf("add its namespace to the chart's upgrader.snapshotNamespaces: %w", err)
		}
		return t.blockIfRefused("snapshot", "snapshot.cronJob", err)
	case !spec.Executor.BuiltIn():
		t.find(blocker("snapshot", "", noSnapshot))
	}
	return nil
}

// blockIfRefused makes a blocker of the API server's answer, and returns an error that is no answer.
func (t *task) blockIfRefused(check, field string, err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		t.find(blocker(check, "", "%s: %v", field, err))
		return nil
	}
	return err
}

func (t *task) tryTemplate(ctx context.Context, raw runtime.RawExtension) error {
	template, err := jobs.ParseTemplate(raw)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	return t.live.Create(ctx, jobs.Build(template, t.namespace, t.work(jobs.Probe)), client.DryRunAll)
}

type namedTemplate struct {
	field string
	raw   runtime.RawExtension
}

func templatesOf(spec *v1alpha1.ClusterUpgradeSpec) []namedTemplate {
	var templates []namedTemplate
	if job := spec.Executor.Job; job != nil {
		templates = append(templates, namedTemplate{"executor.job.template", job.Template})
	}
	if replace := spec.Executor.Replace; replace != nil {
		templates = append(templates, namedTemplate{"executor.replace.create", replace.Create}, namedTemplate{"executor.replace.remove", replace.Remove})
	}
	for i, h := range spec.Hooks {
		templates = append(templates, namedTemplate{fmt.Sprintf("hooks[%d].template", i), h.Template})
	}
	return templates
}
