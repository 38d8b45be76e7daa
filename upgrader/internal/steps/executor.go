package steps

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

const probeTimeout = 10 * time.Minute

// workOf describes the current step to its Job.
func workOf(s *scope, step jobs.Step) jobs.Work {
	work := jobs.Work{
		Run: s.view.Run.Name, RunUID: s.view.Run.UID, Step: step, Attempt: s.at.Attempt,
		Timeout: runstate.JobTimeout(s.spec), From: s.view.HopStart(), To: s.view.Target(),
	}
	if s.node != nil {
		info := s.node.Status.NodeInfo
		work.Node, work.Address, work.Role = s.node.Name, jobs.Address(s.node), s.view.RoleOf(s.node)
		work.From, work.BootID = info.KubeletVersion, info.BootID
	}
	if s.record != nil {
		work.Role, work.From, work.BootID, work.NewNode = s.record.Role, s.record.FromVersion, s.record.BootID, s.record.Replacement
	}
	return work
}

// executorJob does work on a node in the run's own way. Only host and ssh use task.
func executorJob(s *scope, work jobs.Work, task host.Task) *stepJob {
	executor := s.spec.Executor
	if executor.Job != nil {
		return userJob(s, work, executor.Job.Template)
	}
	task.ID, task.Timeout = work.Name(), metav1.Duration{Duration: work.Timeout}
	return &stepJob{
		work: work, namespace: s.view.Namespace, builtIn: true, onNode: executor.SSH == nil,
		template: jobs.BuiltIn(s.env.Image, task, s.node, executor.SSH),
	}
}

func userJob(s *scope, work jobs.Work, raw runtime.RawExtension) *stepJob {
	template, err := jobs.ParseTemplate(raw)
	return &stepJob{work: work, namespace: s.view.Namespace, template: template, invalid: err}
}

// askHost runs a task of the built-in program for the sake of its report.
func askHost(ctx context.Context, s *scope, work jobs.Work, task host.Task) (host.Report, machine.Outcome, error) {
	j := executorJob(s, work, task)
	out, err := runJob(ctx, s, j)
	if err != nil || !out.IsDone() {
		return host.Report{}, out, err
	}
	if jobs.Observe(j.job, j.pods).MessageLost {
		// The report went with the pod. The node replays it for the same task.
		return host.Report{}, machine.Busy("asking again, because the report was lost"), deleteJob(ctx, s, j.job)
	}
	report, err := host.ParseReport(out.Output)
	if err != nil || (task.Probe != nil && report.Facts == nil) || (task.Snapshot != nil && report.Snapshot == nil) {
		out = machine.Failed(v1alpha1.ReasonStepFailed, "Job %s ended without a report from the node", j.job.Name)
		out.Job = j.job.Name
	}
	return report, out, nil
}

// probeNode asks a node for its sentinel and, if versions are given, for what an upgrade to them needs.
func probeNode(ctx context.Context, s *scope, versions []string) (host.Facts, machine.Outcome, error) {
	probe := &host.Probe{Versions: versions, SentinelOnly: len(versions) == 0}
	if runstate.ReadsSentinel(s.spec) {
		probe.SentinelPath, probe.SentinelCommand = s.spec.Sentinel.Path, s.spec.Sentinel.Command
	}
	work := workOf(s, jobs.Probe)
	work.Timeout = probeTimeout
	report, out, err := askHost(ctx, s, work, host.Task{Probe: probe})
	if err != nil || !out.IsDone() {
		return host.Facts{}, out, err
	}
	return *report.Facts, machine.Done, nil
}
