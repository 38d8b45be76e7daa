package steps

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// stepJob is the Job that a step needs, and what exists of it.
type stepJob struct {
	work      jobs.Work
	namespace string
	template  batchv1.JobTemplateSpec
	// invalid is why a user's template cannot be read.
	invalid error
	// onNode pins the pod to its node. Otherwise it is steered away, unless it is not ours to place.
	onNode, unplaced bool
	// builtIn means that the pod ends with a host.Report.
	builtIn bool

	job  *batchv1.Job
	pods []corev1.Pod
}

// started is also true of a deleted Job whose pod still runs.
func (j *stepJob) started() bool {
	return j.job != nil || slices.ContainsFunc(j.pods, func(pod corev1.Pod) bool { return !kube.PodFinished(&pod) })
}

// lostTouch reports whether a failed Job may have been cut off by its own work, and so says nothing about it.
func (j *stepJob) lostTouch(target string) bool {
	if j.job == nil {
		return true
	}
	if j.builtIn {
		return jobs.Observe(j.job, j.pods).ExitCode != host.ExitFailed
	}
	return j.job.Spec.Template.Spec.NodeName == target
}

// runJob starts the Job unless it has been started, and reports how it is doing.
func runJob(ctx context.Context, s *scope, j *stepJob) (machine.Outcome, error) {
	if err := findJob(ctx, s, j); err != nil {
		return machine.Outcome{}, err
	}
	if !j.started() {
		return startJob(ctx, s, j)
	}
	return followJob(ctx, s, j)
}

func findJob(ctx context.Context, s *scope, j *stepJob) error {
	name, job := j.work.Name(), &batchv1.Job{}
	s.report.NeededJobs = append(s.report.NeededJobs, name)
	if err := s.env.Client.Get(ctx, client.ObjectKey{Namespace: j.namespace, Name: name}, job); err == nil {
		j.job = job
	} else if !apierrors.IsNotFound(err) {
		return fmt.Errorf("reading Job %s: %w", name, err)
	}
	var pods corev1.PodList
	options := &client.ListOptions{Namespace: j.namespace, Raw: &metav1.ListOptions{}}
	if j.job != nil && !kube.JobFinished(j.job) {
		// A consistent list can wait 100 ms for etcd, and nothing acts on a running Job's pods.
		options.Raw.ResourceVersion = "0"
	}
	if err := s.env.Client.List(ctx, &pods, options, client.MatchingLabels{batchv1.JobNameLabel: name}); err != nil {
		return fmt.Errorf("listing the pods of Job %s: %w", name, err)
	}
	if j.pods = pods.Items; j.started() {
		s.at.Job = name
	}
	return nil
}

func startJob(ctx context.Context, s *scope, j *stepJob) (machine.Outcome, error) {
	job, err := buildJob(s, j)
	if err != nil {
		return machine.Failed(v1alpha1.ReasonStepFailed, "%v", err), nil
	}
	switch err := s.env.Client.Create(ctx, job); {
	case err == nil, apierrors.IsAlreadyExists(err):
		s.at.Job = job.Name
		return machine.Busy("Job %s has been created", job.Name), nil
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsForbidden(err) && s.left(pendingLimit(s, j)) <= 0:
		return machine.Failed(v1alpha1.ReasonStepFailed, "its Job was refused: %v", err), nil
	default:
		return machine.Outcome{}, fmt.Errorf("creating Job %s: %w", job.Name, err)
	}
}

func buildJob(s *scope, j *stepJob) (*batchv1.Job, error) {
	if j.invalid != nil {
		return nil, fmt.Errorf("reading the Job's template: %w", j.invalid)
	}
	job := jobs.Build(j.template, j.namespace, j.work)
	if s.jobOwner != nil {
		job.OwnerReferences = s.jobOwner
	}
	pod := &job.Spec.Template.Spec
	switch {
	case j.unplaced || j.work.Node == "":
	case j.onNode:
		jobs.Pin(pod, j.work.Node)
	default:
		return job, jobs.Steer(pod, j.work.Node, runstate.Names(s.view.Run.Status.Active), s.view.Nodes)
	}
	return job, nil
}

func followJob(ctx context.Context, s *scope, j *stepJob) (machine.Outcome, error) {
	if j.job == nil {
		return machine.Busy("the pod of the deleted Job %s still runs", j.work.Name()).Limited(j.work.Timeout, s.at.Since.Time, s.now()), nil
	}
	seen := jobs.Observe(j.job, j.pods)
	if seen.State == jobs.Pending && len(j.pods) == 0 {
		refusal, err := podRefusal(ctx, s, j.job)
		if err != nil {
			return machine.Outcome{}, err
		}
		seen.Detail = cmp.Or(refusal, seen.Detail)
	}
	out := outcomeOf(j, seen, pendingLimit(s, j), s.now())
	out.Job = j.job.Name
	return out, nil
}

func outcomeOf(j *stepJob, seen jobs.Observation, patience time.Duration, now time.Time) machine.Outcome {
	name := j.job.Name
	switch seen.State {
	case jobs.Pending:
		return machine.Busy("Job %s is pending: %s", name, seen.Detail).Limited(patience, seen.PendingSince, now)
	case jobs.Succeeded:
		return machine.Outcome{Result: machine.ResultDone, Output: seen.Message}
	case jobs.Failed:
		out := machine.Failed(v1alpha1.ReasonStepFailed, "Job %s: %s", name, seen.Detail)
		out.Output = seen.Message
		if report, err := host.ParseReport(seen.Message); j.builtIn && err == nil && report.Error != "" {
			out.Message, out.Output = report.Error, report.Output
			if report.Log != "" {
				out.Message += " (the whole log is " + report.Log + " on the node)"
			}
		}
		return out
	default:
		// The Job controller enforces the deadline. This is for when it cannot.
		limit := time.Duration(*cmp.Or(j.job.Spec.ActiveDeadlineSeconds, new(int64(0)))) * time.Second
		return machine.Busy("Job %s is running", name).Limited(max(limit, j.work.Timeout)+time.Minute, j.job.CreationTimestamp.Time, now)
	}
}

// pendingLimit is how long a Job's pod may take to start.
func pendingLimit(s *scope, j *stepJob) time.Duration {
	if j.work.Step == jobs.Probe {
		return s.spec.Timeouts.Pending.Or(2 * time.Minute)
	}
	return s.spec.Timeouts.Pending.Or(10 * time.Minute)
}

// podRefusal finds why a Job has no pod. Pod Security and the like say so only in an Event.
func podRefusal(ctx context.Context, s *scope, job *batchv1.Job) (string, error) {
	var events corev1.EventList
	err := s.env.Client.List(ctx, &events, client.InNamespace(job.Namespace),
		client.MatchingFields{"involvedObject.uid": string(job.UID), "reason": "FailedCreate"})
	if err != nil {
		return "", fmt.Errorf("reading the Events of Job %s: %w", job.Name, err)
	}
	if len(events.Items) == 0 {
		return "", nil
	}
	return events.Items[0].Message, nil
}

// probeTimeout is for each version, whose packages a rehearsal downloads.
const probeTimeout = 10 * time.Minute

// workOf describes the current step to its Job.
func workOf(s *scope, step jobs.Step) jobs.Work {
	work := jobs.Work{
		Run: s.view.Run.Name, RunUID: s.view.Run.UID, Step: step, Attempt: s.at.Attempt,
		Timeout: runstate.JobTimeout(s.spec), From: s.view.HopStart(), To: s.view.Target(),
	}
	if s.node != nil {
		info := s.node.Status.NodeInfo
		work.Node, work.Address, work.Role = s.node.Name, kube.NodeAddress(s.node), s.view.RoleOf(s.node)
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
func probeNode(ctx context.Context, s *scope, probe *host.Probe) (host.Facts, machine.Outcome, error) {
	probe.SentinelOnly, probe.SkipSentinel = len(probe.Versions) == 0, !runstate.ReadsSentinel(s.spec)
	if !probe.SkipSentinel {
		probe.SentinelPath, probe.SentinelCommand = s.spec.Sentinel.Path, s.spec.Sentinel.Command
	}
	work := workOf(s, jobs.Probe)
	work.Timeout = probeTimeout * time.Duration(max(1, len(probe.Versions)))
	report, out, err := askHost(ctx, s, work, host.Task{Probe: probe})
	if err != nil || !out.IsDone() {
		return host.Facts{}, out, err
	}
	return *report.Facts, machine.Done, nil
}
