package upgrader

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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/jobs"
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
func (j *stepJob) started() bool { return j.job != nil || slices.ContainsFunc(j.pods, jobs.Alive) }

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
func (t *task) runJob(ctx context.Context, j *stepJob) (outcome, error) {
	if err := t.findJob(ctx, j); err != nil {
		return outcome{}, err
	}
	if !j.started() {
		return t.startJob(ctx, j)
	}
	return t.followJob(ctx, j)
}

func (t *task) findJob(ctx context.Context, j *stepJob) error {
	name, job := j.work.Name(), &batchv1.Job{}
	t.watched = append(t.watched, name)
	if err := t.live.Get(ctx, client.ObjectKey{Namespace: j.namespace, Name: name}, job); err == nil {
		j.job, t.at.Job = job, name
	} else if !apierrors.IsNotFound(err) {
		return fmt.Errorf("reading Job %s: %w", name, err)
	}
	var pods corev1.PodList
	options := &client.ListOptions{Namespace: j.namespace, Raw: &metav1.ListOptions{}}
	if j.job != nil && !jobs.Finished(j.job) {
		// A consistent list can wait 100 ms for etcd, and nothing acts on a running Job's pods.
		options.Raw.ResourceVersion = "0"
	}
	if err := t.live.List(ctx, &pods, options, client.MatchingLabels{batchv1.JobNameLabel: name}); err != nil {
		return fmt.Errorf("listing the pods of Job %s: %w", name, err)
	}
	j.pods = pods.Items
	return nil
}

func (t *task) startJob(ctx context.Context, j *stepJob) (outcome, error) {
	job, err := t.buildJob(j)
	if err != nil {
		return failed(v1alpha1.ReasonStepFailed, "%v", err), nil
	}
	switch err := t.live.Create(ctx, job); {
	case err == nil, apierrors.IsAlreadyExists(err):
		t.at.Job = job.Name
		return busy("Job %s has been created", job.Name), nil
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsForbidden(err) && t.left(t.patience(j)) <= 0:
		return failed(v1alpha1.ReasonStepFailed, "its Job was refused: %v", err), nil
	default:
		return outcome{}, fmt.Errorf("creating Job %s: %w", job.Name, err)
	}
}

func (t *task) buildJob(j *stepJob) (*batchv1.Job, error) {
	if j.invalid != nil {
		return nil, fmt.Errorf("reading the Job's template: %w", j.invalid)
	}
	job := jobs.Build(j.template, j.namespace, j.work)
	pod := &job.Spec.Template.Spec
	switch {
	case j.unplaced || j.work.Node == "":
	case j.onNode:
		jobs.Pin(pod, j.work.Node)
	default:
		return job, jobs.Steer(pod, j.work.Node, activeNames(t.run.Status.Active), t.nodes)
	}
	return job, nil
}

func (t *task) followJob(ctx context.Context, j *stepJob) (outcome, error) {
	if j.job == nil {
		return bound(busy("the pod of the deleted Job %s still runs", j.work.Name()), t.at.Since.Time, j.work.Timeout), nil
	}
	seen := jobs.Observe(j.job, j.pods)
	if seen.State == jobs.Pending && len(j.pods) == 0 {
		refusal, err := t.podRefusal(ctx, j.job)
		if err != nil {
			return outcome{}, err
		}
		seen.Detail = cmp.Or(refusal, seen.Detail)
	}
	out := judgeJob(j, seen, t.patience(j))
	out.job = j.job.Name
	return out, nil
}

func judgeJob(j *stepJob, seen jobs.Observation, patience time.Duration) outcome {
	name := j.job.Name
	switch seen.State {
	case jobs.Pending:
		return bound(busy("Job %s is pending: %s", name, seen.Detail), seen.PendingSince, patience)
	case jobs.Succeeded:
		return outcome{result: resultDone, output: seen.Message}
	case jobs.Failed:
		out := failed(v1alpha1.ReasonStepFailed, "Job %s: %s", name, seen.Detail)
		out.output = seen.Message
		if report, err := host.ParseReport(seen.Message); j.builtIn && err == nil && report.Error != "" {
			out.message, out.output = report.Error, report.Output
			if report.Log != "" {
				out.message += " (the whole log is " + report.Log + " on the node)"
			}
		}
		return out
	default:
		// The Job controller enforces the deadline. This is for when it cannot.
		limit := time.Duration(*cmp.Or(j.job.Spec.ActiveDeadlineSeconds, new(int64(0)))) * time.Second
		return bound(busy("Job %s is running", name), j.job.CreationTimestamp.Time, max(limit, j.work.Timeout)+time.Minute)
	}
}

// bound fails work that has been under way for longer than limit.
func bound(out outcome, since time.Time, limit time.Duration) outcome {
	left := time.Until(since.Add(limit + time.Second))
	if left <= 0 {
		return out.overdue(limit)
	}
	return out.within(left)
}

// patience is how long a Job's pod may take to start.
func (t *task) patience(j *stepJob) time.Duration {
	if j.work.Step == jobs.Probe {
		return t.run.Spec.Timeouts.Pending.Or(2 * time.Minute)
	}
	return t.run.Spec.Timeouts.Pending.Or(10 * time.Minute)
}

// podRefusal finds why a Job has no pod. Pod Security and the like say so only in an Event.
func (t *task) podRefusal(ctx context.Context, job *batchv1.Job) (string, error) {
	var events corev1.EventList
	err := t.live.List(ctx, &events, client.InNamespace(job.Namespace),
		client.MatchingFields{"involvedObject.uid": string(job.UID), "reason": "FailedCreate"})
	if err != nil {
		return "", fmt.Errorf("reading the Events of Job %s: %w", job.Name, err)
	}
	if len(events.Items) == 0 {
		return "", nil
	}
	return events.Items[0].Message, nil
}
