package upgrader

import (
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
	"github.com/nodegate/nodegate/internal/jobs"
)

// The newest finished Jobs stay for their logs, until a day after the run has ended.
const (
	keptJobs = 20
	keptFor  = 24 * time.Hour
)

func jobsIn(ctx context.Context, reader client.Reader, namespace string, run *v1alpha1.ClusterUpgrade) ([]batchv1.Job, error) {
	var list batchv1.JobList
	if err := reader.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels{v1alpha1.RunLabel: run.Name}); err != nil {
		return nil, fmt.Errorf("listing the run's Jobs in %s: %w", namespace, err)
	}
	return list.Items, nil
}

// jobNamespaces are ours, and that of the user's snapshot CronJob.
func (r *reconciler) jobNamespaces(run *v1alpha1.ClusterUpgrade) []string {
	if cronJob := run.Spec.Snapshot.CronJob; cronJob != nil && cronJob.Namespace != r.namespace {
		return []string{r.namespace, cronJob.Namespace}
	}
	return []string{r.namespace}
}

func (r *reconciler) liveJobs(ctx context.Context, run *v1alpha1.ClusterUpgrade) ([]batchv1.Job, error) {
	var all []batchv1.Job
	for _, namespace := range r.jobNamespaces(run) {
		found, err := jobsIn(ctx, r.live, namespace, run)
		// A namespace that the chart does not list has none of ours, and must not keep the run from ending.
		if err != nil && (namespace == r.namespace || !apierrors.IsForbidden(err)) {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func (r *reconciler) deleteJob(ctx context.Context, job *batchv1.Job) error {
	// Without a policy the pods would be orphaned, and run on.
	err := r.live.Delete(ctx, job, client.PropagationPolicy(metav1.DeletePropagationBackground), client.Preconditions{UID: &job.UID})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting Job %s: %w", job.Name, err)
	}
	return nil
}

// pruneJobs deletes the oldest finished Jobs, but for those whose outcome a step still needs.
func (r *reconciler) pruneJobs(ctx context.Context, run *v1alpha1.ClusterUpgrade, needed []string) error {
	all, err := jobsIn(ctx, r.cache, r.namespace, run)
	if err != nil {
		return err
	}
	spent := slices.DeleteFunc(all, func(job batchv1.Job) bool {
		return !jobs.Finished(&job) || slices.Contains(needed, job.Name)
	})
	slices.SortFunc(spent, func(a, b batchv1.Job) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for i := range max(0, len(spent)-keptJobs) {
		if err := r.deleteJob(ctx, &spent[i]); err != nil {
			return err
		}
	}
	return nil
}

// expireJobs hands an ended run's Jobs to Kubernetes, to go with the run or after a day.
func (r *reconciler) expireJobs(ctx context.Context, run *v1alpha1.ClusterUpgrade) error {
	all, err := r.liveJobs(ctx, run)
	if err != nil {
		return err
	}
	for i := range all {
		job := &all[i]
		if job.Spec.TTLSecondsAfterFinished != nil {
			continue
		}
		patch := client.MergeFrom(job.DeepCopy())
		job.OwnerReferences, job.Spec.TTLSecondsAfterFinished = jobs.OwnedBy(run.Name, run.UID), new(int32(keptFor/time.Second))
		if err := r.live.Patch(ctx, job, patch); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("setting the expiry of Job %s: %w", job.Name, err)
		}
	}
	return nil
}

// stopJobs ends the unfinished Jobs of the step's node, or else of the run, so
// that none starts late on a node that is back in service.
func (t *task) stopJobs(ctx context.Context) (outcome, error) {
	concerns := func(object metav1.Object) bool {
		return t.node == nil || object.GetAnnotations()[v1alpha1.TargetNodeAnnotation] == t.node.Name
	}
	all, err := t.liveJobs(ctx, t.run)
	if err != nil {
		return outcome{}, err
	}
	for i := range all {
		if concerns(&all[i]) && !jobs.Finished(&all[i]) {
			if err := t.deleteJob(ctx, &all[i]); err != nil {
				return outcome{}, err
			}
		}
	}
	return t.stopPods(ctx, concerns)
}

// stopPods does not leave it to the garbage collector, which may lag for minutes
// after the API server's absence, and never takes a pod whose Job orphaned it.
func (t *task) stopPods(ctx context.Context, concerns func(metav1.Object) bool) (outcome, error) {
	var pods []corev1.Pod
	for _, namespace := range t.jobNamespaces(t.run) {
		var list corev1.PodList
		if err := t.live.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels{v1alpha1.RunLabel: t.run.Name}); err != nil {
			return outcome{}, fmt.Errorf("listing the run's pods in %s: %w", namespace, err)
		}
		pods = append(pods, list.Items...)
	}
	out := done
	for _, pod := range pods {
		if !concerns(&pod) || !jobs.Alive(pod) {
			continue
		}
		if pod.DeletionTimestamp == nil {
			if err := t.live.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID}); client.IgnoreNotFound(err) != nil {
				return outcome{}, fmt.Errorf("deleting pod %s: %w", pod.Name, err)
			}
		}
		// A dead node never confirms that its pods have gone.
		if host := t.nodeNamed(pod.Spec.NodeName); host != nil && isReady(host) {
			out = busy("waiting for pod %s to stop", pod.Name).within(quickPoll)
		}
	}
	return out, nil
}
