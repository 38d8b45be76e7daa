package upgrader

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/jobs"
)

const probeTimeout = 10 * time.Minute

// work describes the current step to its Job.
func (t *task) work(step jobs.Step) jobs.Work {
	work := jobs.Work{
		Run: t.run.Name, RunUID: t.run.UID, Step: step, Attempt: t.at.Attempt,
		Timeout: jobTimeout(&t.run.Spec), From: t.hopStart(), To: t.target(),
	}
	if t.node != nil {
		info := t.node.Status.NodeInfo
		work.Node, work.Address, work.Role = t.node.Name, jobs.Address(t.node), t.roleOf(t.node)
		work.From, work.BootID = info.KubeletVersion, info.BootID
	}
	if t.state != nil {
		work.Role, work.From, work.BootID, work.NewNode = t.state.Role, t.state.FromVersion, t.state.BootID, t.state.Replacement
	}
	return work
}

// hopStart is the version that the current hop leaves.
func (f *fleet) hopStart() string {
	if status := &f.run.Status; status.Hop > 0 {
		return status.Plan.Hops[status.Hop-1]
	}
	return f.run.Status.Plan.From
}

// executorJob does work on a node in the run's own way. Only host and ssh use task.
func (t *task) executorJob(work jobs.Work, task host.Task) *stepJob {
	executor := t.run.Spec.Executor
	if executor.Job != nil {
		return t.userJob(work, executor.Job.Template)
	}
	task.ID, task.Timeout = work.Name(), metav1.Duration{Duration: work.Timeout}
	return &stepJob{
		work: work, namespace: t.namespace, builtIn: true, onNode: executor.SSH == nil,
		template: jobs.BuiltIn(t.image, task, t.node, executor.SSH),
	}
}

func (t *task) userJob(work jobs.Work, raw runtime.RawExtension) *stepJob {
	template, err := jobs.ParseTemplate(raw)
	return &stepJob{work: work, namespace: t.namespace, template: template, invalid: err}
}

// ask runs a task of the built-in program for the sake of its report.
func (t *task) ask(ctx context.Context, work jobs.Work, task host.Task) (host.Report, outcome, error) {
	j := t.executorJob(work, task)
	out, err := t.runJob(ctx, j)
	if err != nil || out.result != resultDone {
		return host.Report{}, out, err
	}
	if jobs.Observe(j.job, j.pods).MessageLost {
		// The report went with the pod. The node replays it for the same task.
		return host.Report{}, busy("asking again, because the report was lost"), t.deleteJob(ctx, j.job)
	}
	report, err := host.ParseReport(out.output)
	if err != nil || (task.Probe != nil && report.Facts == nil) || (task.Snapshot != nil && report.Snapshot == nil) {
		out = failed(v1alpha1.ReasonStepFailed, "Job %s ended without a report from the node", j.job.Name)
		out.job = j.job.Name
	}
	return report, out, nil
}

// probe asks a node for its sentinel and, if versions are given, for what an upgrade to them needs.
func (t *task) probe(ctx context.Context, versions []string) (host.Facts, outcome, error) {
	probe := &host.Probe{Versions: versions, SentinelOnly: len(versions) == 0}
	if readsSentinel(&t.run.Spec) {
		probe.SentinelPath, probe.SentinelCommand = t.run.Spec.Sentinel.Path, t.run.Spec.Sentinel.Command
	}
	work := t.work(jobs.Probe)
	work.Timeout = probeTimeout
	report, out, err := t.ask(ctx, work, host.Task{Probe: probe})
	if err != nil || out.result != resultDone {
		return host.Facts{}, out, err
	}
	return *report.Facts, done, nil
}

func describeWork(spec *v1alpha1.ClusterUpgradeSpec, role v1alpha1.Role, upgrade bool) string {
	var does string
	switch {
	case !upgrade:
		return "reboot"
	case spec.Executor.Replace != nil:
		return "replace"
	case spec.Executor.Job != nil:
		does = "upgrade Job"
	case role == v1alpha1.RoleFirstControlPlane:
		does = "kubeadm upgrade apply"
	default:
		does = "kubeadm upgrade node"
	}
	if rebootsAlways(spec) {
		return does + ", reboot"
	}
	if readsSentinel(spec) {
		return fmt.Sprintf("%s, reboot if required", does)
	}
	return does
}

func serviceAccountsOf(spec *v1alpha1.ClusterUpgradeSpec) (accounts []string) {
	for _, named := range templatesOf(spec) {
		if template, err := jobs.ParseTemplate(named.raw); err == nil && !slices.Contains(accounts, template.Spec.Template.Spec.ServiceAccountName) {
			accounts = append(accounts, template.Spec.Template.Spec.ServiceAccountName)
		}
	}
	return accounts
}
