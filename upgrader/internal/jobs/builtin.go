package jobs

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/kube"
)

// Image is nodegate's own image, which the host and ssh executors run.
type Image struct {
	Name        string
	PullPolicy  corev1.PullPolicy
	PullSecrets []string
}

// BuiltIn is the template that carries a task to a node: over SSH if ssh is set,
// and otherwise from a privileged pod, which the caller must pin to the node.
func BuiltIn(image Image, task host.Task, node *corev1.Node, ssh *v1alpha1.SSHExecutor) batchv1.JobTemplateSpec {
	if ssh != nil {
		task.SSH = &host.SSH{Address: kube.NodeAddress(node), Port: int(ssh.Port), User: ssh.User}
	}
	pod := builtInPod(image, task)
	if ssh != nil {
		configureSSH(&pod, ssh.SecretName, node.Labels[corev1.LabelArchStable])
	} else {
		configureHost(&pod)
	}
	return batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{
		Template:     corev1.PodTemplateSpec{Spec: pod},
		BackoffLimit: new(reconnections(task)),
		// The unit's own deadline must come first, so that the pod can report what hung.
		ActiveDeadlineSeconds: new(int64((task.Timeout.Duration + 10*time.Minute).Seconds())),
		PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action: batchv1.PodFailurePolicyActionFailJob,
			OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{
				Operator: batchv1.PodFailurePolicyOnExitCodesOpIn,
				Values:   []int32{host.ExitFailed},
			},
		}}},
	}}
}

// reconnections is how often a pod that lost touch with the node is run again.
// That repeats no work: the new pod follows the unit that is already running.
func reconnections(task host.Task) int32 {
	if task.Probe != nil {
		// A probe is there to tell quickly that the node cannot be reached.
		return 1
	}
	return 6
}

func builtInPod(image Image, task host.Task) corev1.PodSpec {
	pod := corev1.PodSpec{
		AutomountServiceAccountToken: new(false),
		EnableServiceLinks:           new(false),
		Containers: []corev1.Container{{
			Name:            "nodegate",
			Image:           image.Name,
			ImagePullPolicy: image.PullPolicy,
			Args:            []string{"host", "run"},
			Env:             []corev1.EnvVar{{Name: host.TaskVariable, Value: task.Encode()}},
			SecurityContext: &corev1.SecurityContext{ReadOnlyRootFilesystem: new(true)},
		}},
	}
	for _, name := range image.PullSecrets {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return pod
}

// configureHost asks for no resources: the pod bypasses the scheduler, and
// the kubelet of a full node would reject it.
func configureHost(pod *corev1.PodSpec) {
	pod.HostPID = true
	// The pod needs no network, and must start on a node whose network plugin is restarting.
	pod.HostNetwork = true
	security := pod.Containers[0].SecurityContext
	security.Privileged = new(true)
	security.RunAsUser = new(int64(0))
}

// configureSSH meets the restricted Pod Security level.
func configureSSH(pod *corev1.PodSpec, secret, architecture string) {
	const nonRoot = 65532
	pod.SecurityContext = &corev1.PodSecurityContext{
		RunAsNonRoot:   new(true),
		RunAsUser:      new(int64(nonRoot)),
		FSGroup:        new(int64(nonRoot)),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	pod.Volumes = []corev1.Volume{{Name: "ssh", VolumeSource: corev1.VolumeSource{
		Secret: &corev1.SecretVolumeSource{SecretName: secret, DefaultMode: new(int32(0o440))},
	}}}
	if architecture != "" {
		// The pod copies its own binary to the target.
		pod.NodeSelector = map[string]string{corev1.LabelArchStable: architecture}
	}
	container := &pod.Containers[0]
	container.VolumeMounts = []corev1.VolumeMount{{Name: "ssh", MountPath: host.SSHDirectory, ReadOnly: true}}
	container.Resources.Requests = corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("32Mi"),
	}
	container.SecurityContext.AllowPrivilegeEscalation = new(false)
	container.SecurityContext.Capabilities = &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}
}
