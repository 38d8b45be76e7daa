package jobs

import (
	"cmp"
	"errors"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/json"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
)

// ParseTemplate reads a user's template. The API server stores it unchecked,
// so a misspelt field is caught here.
func ParseTemplate(raw runtime.RawExtension) (batchv1.JobTemplateSpec, error) {
	const shape = "a template has the shape of a CronJob's jobTemplate: spec.template.spec.containers"
	var template batchv1.JobTemplateSpec
	unknown, err := json.UnmarshalStrict(raw.Raw, &template)
	if err = errors.Join(append(unknown, err)...); err != nil {
		return template, fmt.Errorf("%w (%s)", err, shape)
	}
	if len(template.Spec.Template.Spec.Containers) == 0 {
		return template, fmt.Errorf("no container (%s)", shape)
	}
	return template, nil
}

// Build makes the Job for some work. Every executor and hook comes through here.
func Build(template batchv1.JobTemplateSpec, namespace string, work Work) *batchv1.Job {
	template = *template.DeepCopy()
	job := &batchv1.Job{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Name:        work.Name(),
		Namespace:   namespace,
		Labels:      template.Labels,
		Annotations: template.Annotations,
	}}
	// A foreground delete of the run collects what it owns at once, in spite of
	// its finalizer. Jobs that must not be cut short get their owner at its end.
	if work.Step == Probe || work.Step == Snapshot {
		job.OwnerReferences = OwnedBy(work.Run, work.RunUID)
	}
	pod := &job.Spec.Template
	mark(&job.ObjectMeta, work)
	mark(&pod.ObjectMeta, work)
	// Another node's drain must not interrupt this node's work.
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, drain.RuleAnnotation, "wait-completed")

	job.Spec.BackoffLimit = cmp.Or(job.Spec.BackoffLimit, new(int32(0)))
	job.Spec.ActiveDeadlineSeconds = cmp.Or(job.Spec.ActiveDeadlineSeconds, new(max(1, int64(work.Timeout.Seconds()))))
	// By default a terminating pod is replaced at once, and the step would run twice side by side.
	job.Spec.PodReplacementPolicy = new(batchv1.Failed)
	// The Job is the record of its outcome until the run has read it.
	job.Spec.TTLSecondsAfterFinished = nil
	job.Spec.Suspend = nil

	pod.Spec.RestartPolicy = cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyNever)
	inform(pod.Spec.InitContainers, work)
	inform(pod.Spec.Containers, work)
	return job
}

// OwnedBy makes a Job go when its run is deleted.
func OwnedBy(run string, uid types.UID) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: v1alpha1.GroupVersion.String(), Kind: "ClusterUpgrade", Name: run, UID: uid}}
}

func mark(object *metav1.ObjectMeta, work Work) {
	metav1.SetMetaDataLabel(object, v1alpha1.RunLabel, work.Run)
	metav1.SetMetaDataLabel(object, v1alpha1.StepLabel, string(work.Step))
	if work.Node != "" {
		metav1.SetMetaDataAnnotation(object, v1alpha1.TargetNodeAnnotation, work.Node)
	}
}

func inform(containers []corev1.Container, work Work) {
	for i := range containers {
		// Ours come first, so that the template's own variables can refer to them.
		containers[i].Env = append(work.environment(), containers[i].Env...)
		containers[i].TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	}
}
