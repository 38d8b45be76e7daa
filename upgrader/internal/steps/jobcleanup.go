package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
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
func jobNamespaces(s *scope) []string {
	if cronJob := s.spec.Snapshot.CronJob; cronJob != nil && cronJob.Namespace != s.view.Namespace {
		return []string{s.view.Namespace, cronJob.Namespace}
	}
	return []string{s.view.Namespace}
}

func liveJobs(ctx context.Context, s *scope) ([]batchv1.Job, error) {
	var all []batchv1.Job
	for _, namespace := range jobNamespaces(s) {
		found, err := jobsIn(ctx, s.env.Client, namespace, s.view.Run)
		// A namespace that the chart does not list has none of ours, and must not keep the run from ending.
		if err != nil && (namespace == s.view.Namespace || !apierrors.IsForbidden(err)) {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func deleteJob(ctx context.Context, s *scope, job *batchv1.Job) error {
	// Without a policy the pods would be orphaned, and run on.
	err := s.env.Client.Delete(ctx, job, client.PropagationPolicy(metav1.DeletePropagationBackground), client.Preconditions{UID: &job.UID})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting Job %s: %w", job.Name, err)
	}
	return nil
}

// pruneJobs deletes the oldest finished Jobs, but for those whose outcome a step still needs.
func pruneJobs(ctx context.Context, s *scope) (machine.Outcome, error) {
	all, err := jobsIn(ctx, s.env.Cache, s.view.Namespace, s.view.Run)
	if err != nil {
		return machine.Outcome{}, err
	}
	spent := slices.DeleteFunc(all, func(job batchv1.Job) bool {
		return !kube.JobFinished(&job) || slices.Contains(s.action.Names, job.Name)
	})
	slices.SortFunc(spent, func(a, b batchv1.Job) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for i := range max(0, len(spent)-keptJobs) {
		if err := deleteJob(ctx, s, &spent[i]); err != nil {
			return machine.Outcome{}, err
		}
	}
	return machine.Done, nil
}

// expireJobs hands an ended run's Jobs to Kubernetes, to go with the run or after a day.
func expireJobs(ctx context.Context, s *scope) error {
	all, err := liveJobs(ctx, s)
	if err != nil {
		return err
	}
	for i := range all {
		job := &all[i]
		if job.Spec.TTLSecondsAfterFinished != nil {
			continue
		}
		patch := client.MergeFrom(job.DeepCopy())
		job.OwnerReferences, job.Spec.TTLSecondsAfterFinished = jobs.OwnedBy(s.view.Run.Name, s.view.Run.UID), new(int32(keptFor/time.Second))
		if err := s.env.Client.Patch(ctx, job, patch); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("setting the expiry of Job %s: %w", job.Name, err)
		}
	}
	return nil
}

// TidyEnded frees an ended run's slots and hands over its Jobs. It reports whether a lost node keeps a slot.
func TidyEnded(ctx context.Context, env *Env, view *cluster.View) (awaitsLostNode bool, err error) {
	s := newScope(env, machine.Action{View: view})
	if s.spec.PlanOnly {
		return false, expireJobs(ctx, s)
	}
	// Nothing else wakes an ended run, and just after a start the slots have not been read yet.
	unread := env.Admitter.Refresh(ctx)
	awaitsLostNode, err = releaseLeftovers(ctx, s)
	_, unpruned := pruneJobs(ctx, s)
	return awaitsLostNode, errors.Join(unread, err, unpruned, expireJobs(ctx, s))
}

// stopJobs ends the unfinished Jobs of the step's node, or else of the run, so
// that none starts late on a node that is back in service.
func stopJobs(ctx context.Context, s *scope) (machine.Outcome, error) {
	concerns := func(object metav1.Object) bool {
		return s.node == nil || object.GetAnnotations()[v1alpha1.TargetNodeAnnotation] == s.node.Name
	}
	all, err := liveJobs(ctx, s)
	if err != nil {
		return machine.Outcome{}, err
	}
	for i := range all {
		if concerns(&all[i]) && !kube.JobFinished(&all[i]) {
			if err := deleteJob(ctx, s, &all[i]); err != nil {
				return machine.Outcome{}, err
			}
		}
	}
	return stopPods(ctx, s, concerns)
}

// stopPods does not leave it to the garbage collector, which may lag for minutes
// after the API server's absence, and never takes a pod whose Job orphaned it.
func stopPods(ctx context.Context, s *scope, concerns func(metav1.Object) bool) (machine.Outcome, error) {
	var pods []corev1.Pod
	for _, namespace := range jobNamespaces(s) {
		var list corev1.PodList
		if err := s.env.Client.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels{v1alpha1.RunLabel: s.view.Run.Name}); err != nil {
			return machine.Outcome{}, fmt.Errorf("listing the run's pods in %s: %w", namespace, err)
		}
		pods = append(pods, list.Items...)
	}
	out := machine.Done
	for _, pod := range pods {
		if !concerns(&pod) || kube.PodFinished(&pod) {
			continue
		}
		if pod.DeletionTimestamp == nil {
			if err := s.env.Client.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID}); client.IgnoreNotFound(err) != nil {
				return machine.Outcome{}, fmt.Errorf("deleting pod %s: %w", pod.Name, err)
			}
		}
		// A dead node never confirms that its pods have gone.
		if host := s.view.NodeNamed(pod.Spec.NodeName); host != nil && kube.NodeReady(host) {
			out = machine.Busy("waiting for pod %s to stop", pod.Name).Within(machine.QuickPoll)
		}
	}
	return out, nil
}
