// Package jobs builds the Jobs of a run and reads their outcome. It does no I/O.
//
// A template comes from the user ([ParseTemplate]) or from [BuiltIn]. [Build] makes it the
// Job for some [Work], [Pin] or [Steer] places its pod, and [Observe] tells how it went.
package jobs

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/json"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
)

// Step is the value of a Job's step label.
type Step string

// The steps that need a Job.
const (
	Probe    Step = "probe"
	Prepare  Step = "prepare"
	Snapshot Step = "snapshot"
	Upgrade  Step = "upgrade"
	Reboot   Step = "reboot"
	Create   Step = "create"
	Remove   Step = "remove"
	Hook     Step = "hook"
)

// Work is what one Job is for.
type Work struct {
	Run     string
	RunUID  types.UID
	Step    Step
	Hook    string
	Attempt int32
	Timeout time.Duration

	// Node is empty for work on the whole cluster.
	Node     string
	Address  string
	Role     v1alpha1.Role
	From, To string
	BootID   string
	NewNode  string
}

// Name is the Job's name. It is the same for the same work, so a controller
// that restarts finds its Job instead of starting another.
func (w Work) Name() string {
	step := string(w.Step)
	if w.Hook != "" {
		step = w.Hook
	}
	identity := fmt.Sprintf("%s/%s/%s/%s/%d", w.RunUID, w.Step, w.Hook, w.Node, w.Attempt)
	return HashedName(identity, cut(w.Run, 20), step, w.Node)
}

// HashedName joins parts into a DNS label, which a digest of identity keeps
// unique however much of them is cut.
func HashedName(identity string, parts ...string) string {
	const readable = 52
	sum := sha256.Sum256([]byte(identity))
	return fmt.Sprintf("%s-%x", cut(strings.Join(parts, "-"), readable), sum[:5])
}

func cut(name string, limit int) string {
	name = strings.ReplaceAll(name, ".", "-")
	return strings.TrimRight(name[:min(len(name), limit)], "-")
}

func (w Work) environment() []corev1.EnvVar {
	env := []corev1.EnvVar{
		{Name: "NODEGATE_RUN", Value: w.Run},
		{Name: "NODEGATE_STEP", Value: string(w.Step)},
		{Name: "NODEGATE_HOOK", Value: w.Hook},
		{Name: "NODEGATE_NODE", Value: w.Node},
		{Name: "NODEGATE_NODE_ADDRESS", Value: w.Address},
		{Name: "NODEGATE_ROLE", Value: string(w.Role)},
		{Name: "NODEGATE_FROM_VERSION", Value: w.From},
		{Name: "NODEGATE_TO_VERSION", Value: w.To},
		{Name: "NODEGATE_BOOT_ID", Value: w.BootID},
		{Name: "NODEGATE_NEW_NODE", Value: w.NewNode},
	}
	for i := range env {
		// A kubelet reports its own address and version, and $(NAME) in them would be expanded.
		env[i].Value = strings.ReplaceAll(env[i].Value, "$", "$$")
	}
	return env
}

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
	if work.Step == Probe || work.Step == Prepare || work.Step == Snapshot {
		job.OwnerReferences = OwnedBy(work.Run, work.RunUID)
	}
	pod := &job.Spec.Template
	setMetadata(&job.ObjectMeta, work)
	setMetadata(&pod.ObjectMeta, work)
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
	prepareContainers(pod.Spec.InitContainers, work)
	prepareContainers(pod.Spec.Containers, work)
	return job
}

// OwnedBy makes a Job go when its run is deleted.
func OwnedBy(run string, uid types.UID) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: v1alpha1.GroupVersion.String(), Kind: "ClusterUpgrade", Name: run, UID: uid}}
}

// OwnedBySchedule makes a Job go when the schedule is deleted.
func OwnedBySchedule(schedule *v1alpha1.UpgradeSchedule) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: v1alpha1.GroupVersion.String(), Kind: "UpgradeSchedule", Name: schedule.Name, UID: schedule.UID}}
}

func setMetadata(object *metav1.ObjectMeta, work Work) {
	metav1.SetMetaDataLabel(object, v1alpha1.RunLabel, work.Run)
	metav1.SetMetaDataLabel(object, v1alpha1.StepLabel, string(work.Step))
	if work.Node != "" {
		metav1.SetMetaDataAnnotation(object, v1alpha1.TargetNodeAnnotation, work.Node)
	}
}

func prepareContainers(containers []corev1.Container, work Work) {
	for i := range containers {
		// Ours come first, so that the template's own variables can refer to them.
		containers[i].Env = append(work.environment(), containers[i].Env...)
		containers[i].TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	}
}

// Pin puts a pod on a node and keeps it there, cordoned, tainted or rebooting.
func Pin(pod *corev1.PodSpec, node string) {
	pod.NodeName = node
	pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Operator: corev1.TolerationOpExists})
}

// Steer keeps a pod off its target and, where it can, off the other nodes in
// maintenance. In a cluster of one node there is nowhere else, so it is pinned.
func Steer(pod *corev1.PodSpec, target string, inMaintenance []string, nodes []*corev1.Node) error {
	if len(nodes) == 1 && nodes[0].Name == target {
		Pin(pod, target)
		return nil
	}
	inService := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool {
		return node.Name != target && slices.Contains(inMaintenance, node.Name)
	})
	if err := drain.Steer(pod, target, inService); err != nil {
		return fmt.Errorf("steering the pod away from %s: %w", target, err)
	}
	for _, other := range inMaintenance {
		// A pod that is tied to that node waits for it to return.
		_ = drain.Steer(pod, other, nil)
	}
	return nil
}
