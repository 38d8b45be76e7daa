package recovery

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/noderecord"
	"github.com/nodegate/nodegate/internal/smoke"
)

const (
	controlSuffix = "-control"
	maxPeers      = 4
)

// podName follows from the attempt, so that a new leader finds the pod, and no result serves another boot.
func podName(node string, test *noderecord.Smoke) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%d/%d", node, test.Boot, test.Since.Unix(), test.Attempt))
	return "nodegate-smoke-" + hex.EncodeToString(sum[:6])
}

func (t *Tracker) ensurePod(ctx context.Context, name string, build func() (*corev1.Pod, error)) (*corev1.Pod, error) {
	pods := t.client.CoreV1().Pods(t.opts.Namespace)
	pod, err := pods.Get(ctx, name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		return pod, err
	}
	if pod, err = build(); err != nil {
		return nil, err
	}
	pod.Name = name
	return pods.Create(ctx, pod, metav1.CreateOptions{})
}

// newPod passes the restricted Pod Security level. It names its
// node and tolerates every taint, so that it also runs on a cordoned one.
func (t *Tracker) newPod(node string, peers []smoke.Address, noPull bool) *corev1.Pod {
	pullPolicy := corev1.PullAlways
	if noPull {
		pullPolicy = corev1.PullNever
	}
	encodedPeers, _ := json.Marshal(peers) //nolint:errchkjson // Addresses are plain data.
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Labels: map[string]string{smoke.Label: "true", "sidecar.istio.io/inject": "false"}, Annotations: map[string]string{"linkerd.io/inject": "disabled", "nodegate.dev/drain": "skip"},
			// With no controller, kubectl would refuse to drain the node.
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(t.stored, corev1.SchemeGroupVersion.WithKind("ConfigMap"))},
		},
		Spec: corev1.PodSpec{
			NodeName: node, RestartPolicy: corev1.RestartPolicyNever, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false), TerminationGracePeriodSeconds: new(int64(1)),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), RunAsUser: new(int64(65532)), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: "nodegate", Image: t.opts.Image, ImagePullPolicy: pullPolicy, Args: []string{"smoke-test"},
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
				// A quota or a policy engine may refuse a pod with none.
				Resources: corev1.ResourceRequirements{Requests: amounts("1m", "16Mi"), Limits: amounts("500m", "128Mi")},
				Env:       []corev1.EnvVar{{Name: smoke.PeersVariable, Value: string(encodedPeers)}},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
	// Blocking the owner's deletion would need a right to its finalizers.
	pod.OwnerReferences[0].BlockOwnerDeletion = nil
	for _, name := range t.opts.ImagePullSecrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return pod
}

func amounts(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
}

func peersOf(pod *corev1.Pod) (peers []smoke.Address) {
	for _, variable := range pod.Spec.Containers[0].Env {
		if variable.Name == smoke.PeersVariable {
			_ = json.Unmarshal([]byte(variable.Value), &peers) // We wrote it.
		}
	}
	return peers
}

// findPeers prefers our own pods and the system's, which expect to be called.
func (t *Tracker) findPeers(ctx context.Context, isFit func(node string) bool) (peers []smoke.Address, err error) {
	for _, namespace := range []string{t.opts.Namespace, metav1.NamespaceSystem, metav1.NamespaceAll} {
		if namespace == metav1.NamespaceAll && len(peers) > 0 {
			break
		}
		options := metav1.ListOptions{FieldSelector: "status.phase=Running,spec.hostNetwork=false", Limit: 200}
		if namespace == t.opts.Namespace {
			// That is answered at once, and with no limit.
			options.ResourceVersion = "0"
		}
		list, err := t.client.CoreV1().Pods(namespace).List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("looking for a pod to reach: %w", err)
		}
		for i := range list.Items {
			pod := &list.Items[i]
			if address := addressOf(pod); address != "" && len(peers) < maxPeers && isFit(pod.Spec.NodeName) {
				peers = append(peers, smoke.Address{Pod: pod.Namespace + "/" + pod.Name, Node: pod.Spec.NodeName, HostPort: address})
			}
		}
	}
	return peers, nil
}

// addressOf is empty unless the pod is Ready and declares a TCP port.
func addressOf(pod *corev1.Pod) string {
	if !kube.PodReady(pod) || pod.DeletionTimestamp != nil || pod.Status.PodIP == "" {
		return ""
	}
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Protocol == corev1.ProtocolTCP {
				return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port.ContainerPort)))
			}
		}
	}
	return ""
}

// podsOfTests names those that the tests under way may have.
func podsOfTests(record *noderecord.Record) sets.Set[string] {
	names := sets.New[string]()
	for node, test := range record.Smoke {
		if test.State != noderecord.SmokeDone {
			names.Insert(podName(node, &test), podName(node, &test)+controlSuffix)
		}
	}
	return names
}

// removeEndedPods follows a write, so that no result is lost before it is stored.
func (t *Tracker) removeEndedPods(ctx context.Context, record *noderecord.Record) error {
	pods, wanted := t.client.CoreV1().Pods(t.opts.Namespace), podsOfTests(record)
	list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: smoke.Label})
	if err != nil {
		return fmt.Errorf("listing the smoke tests' pods: %w", err)
	}
	for i := range list.Items {
		if pod := &list.Items[i]; !wanted.Has(pod.Name) && pod.DeletionTimestamp == nil {
			if err := pods.Delete(ctx, pod.Name, metav1.DeleteOptions{}); ignoreNotFound(err) != nil {
				return fmt.Errorf("deleting a smoke test's pod: %w", err)
			}
		}
	}
	t.swept = true
	return nil
}
