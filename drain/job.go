package drain

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nodegate/nodegate/internal/kube"
)

func isJob(owner metav1.OwnerReference) bool {
	return owner.APIVersion == "batch/v1" && owner.Kind == "Job"
}

// waitForJobs holds each pod whose eviction would fail its Job. One whose Job may not be read goes as usual.
func (d *drainer) waitForJobs(ctx context.Context, plans []plan) error {
	for i, p := range plans {
		owner := ownerOf(p.pod)
		toBeEvicted := p.ask && (p.State == Evicting || p.State == Waiting)
		if !toBeEvicted || owner == nil || !isJob(*owner) || p.pod.Annotations[RuleAnnotation] == ruleEvict {
			continue
		}
		switch _, why, err := d.read.allowanceOf(ctx, p.pod); {
		case err != nil && !kube.IsUnauthorized(err):
			return err
		case why != "":
			p.ask = false
			plans[i] = p.is(Waiting, ReasonRunsToEnd, "is allowed to finish, as "+why, "to let the Job fail, annotate the pod "+RuleAnnotation+"="+ruleEvict)
		}
	}
	return nil
}

// allowance is how many more evictions a Job survives, and what sets that.
type allowance struct {
	evictions int
	limit     string
}

func (a allowance) exceeded(job string) string {
	return "an eviction would fail Job " + job + ": " + a.limit
}

var unlimited = allowance{evictions: math.MaxInt32}

// allowanceOf also says why the pod's eviction would fail its Job, beside those of the pods that are leaving with it.
func (r *reader) allowanceOf(ctx context.Context, pod *corev1.Pod) (a allowance, failure string, err error) {
	owner := ownerOf(pod)
	job, err := named(ctx, r, r.client.BatchV1().Jobs(pod.Namespace), "jobs", pod.Namespace, owner.Name)
	if job == nil || job.UID != owner.UID || kube.JobFinished(job) {
		return unlimited, "", err
	}
	if a = allowanceOf(job, pod); a == unlimited {
		return a, "", nil
	}
	pods, err := r.podsSelected(ctx, pod.Namespace, job.Spec.Selector)
	leaving := 1
	for _, other := range pods {
		// The Job controller takes its finalizer off a pod once it has counted it.
		if other.UID == pod.UID || !slices.Contains(other.Finalizers, batchv1.JobTrackingFinalizer) || other.Status.Phase == corev1.PodSucceeded {
			continue
		}
		if stays, err := r.staysPut(ctx, other, pod.Spec.NodeName); err != nil {
			return a, "", err
		} else if !stays || !isActive(other) {
			leaving++
		}
	}
	if leaving > a.evictions {
		failure = a.exceeded(job.Name)
	}
	return a, failure, err
}

func allowanceOf(job *batchv1.Job, pod *corev1.Pod) allowance {
	switch action := policyAction(job.Spec.PodFailurePolicy); action {
	case batchv1.PodFailurePolicyActionIgnore:
		return unlimited
	case batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionFailIndex:
		return allowance{0, "its podFailurePolicy says " + string(action)}
	case batchv1.PodFailurePolicyActionCount:
	}
	if limit := job.Spec.BackoffLimitPerIndex; limit != nil {
		if failures, _ := strconv.Atoi(pod.Annotations[batchv1.JobIndexFailureCountAnnotation]); failures >= int(*limit) {
			return allowance{0, fmt.Sprintf("its backoffLimitPerIndex is %d", *limit)}
		}
	}
	failed := int(job.Status.Failed) + len(cmp.Or(job.Status.UncountedTerminatedPods, &batchv1.UncountedTerminatedPods{}).Failed)
	limit := int(ptr.Deref(job.Spec.BackoffLimit, 6))
	return allowance{limit - failed, fmt.Sprintf("its backoffLimit is %d", limit)}
}

// policyAction is that of the first rule which an evicted pod may match.
func policyAction(policy *batchv1.PodFailurePolicy) batchv1.PodFailurePolicyAction {
	for _, rule := range ptr.Deref(policy, batchv1.PodFailurePolicy{}).Rules {
		disrupted := slices.ContainsFunc(rule.OnPodConditions, func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
			return c.Type == corev1.DisruptionTarget && cmp.Or(c.Status, corev1.ConditionTrue) == corev1.ConditionTrue
		})
		// A container that is stopped ends by SIGTERM or by SIGKILL. Only a rule for both is sure to spare the Job.
		signals := countFunc([]int32{143, 137}, func(code int32) bool {
			codes := rule.OnExitCodes
			return codes != nil && slices.Contains(codes.Values, code) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
		})
		if disrupted || signals == 2 || signals == 1 && rule.Action != batchv1.PodFailurePolicyActionIgnore {
			return rule.Action
		}
	}
	return batchv1.PodFailurePolicyActionCount
}
