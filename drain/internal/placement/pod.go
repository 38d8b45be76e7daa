package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/resource"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/nodegate/nodegate/internal/kube"
)

// Workload is the top of a pod's chain of controllers. A pod with none is its own, of the kind Pod.
type Workload struct{ Namespace, Kind, Name string }

// Pod is what the scheduler reads of a pod, and so of its replacement.
type Pod struct {
	Workload Workload
	Name     string
	// Ends is set if nothing replaces it.
	Ends bool
	// Bridged is set if its workload keeps one Ready pod until a replacement is.
	Bridged bool
	// Ordered is set if it is not replaced before its StatefulSet's earlier members are Ready.
	Ordered bool
	// Stranded, if set, says why it gets no replacement however much room there is.
	Stranded string
	Pace     Pace

	firstNode string
	ready     bool
	labels    labels.Set
	requests  map[corev1.ResourceName]int64
	ports     []corev1.ContainerPort
	claims    []claim
	priority  int32
	// rules has the selector, affinity, tolerations, spread and preemption policy, and a nodeName that the scheduler did not write.
	rules corev1.PodSpec

	group *group
	// at is nil while it has no node.
	at *node
}

// NewPod is for [Cluster.AddMovable].
func NewPod(pod *corev1.Pod, workload Workload) *Pod {
	p := summarize(pod, workload)
	if kube.LastWrite(pod, "nodeName") != nil {
		p.rules.NodeName = pod.Spec.NodeName
	}
	return p
}

func summarize(pod *corev1.Pod, workload Workload) *Pod {
	spec := &pod.Spec
	p := &Pod{
		Workload: workload, Name: pod.Name, firstNode: spec.NodeName, ready: kube.PodReady(pod) && pod.DeletionTimestamp == nil,
		labels: pod.Labels, priority: schedulinghelpers.PodPriority(pod), ports: hostPortsOf(spec),
		requests: amountsOf(resource.PodRequests(pod, resource.PodResourcesOptions{UseStatusResources: true})),
		rules: corev1.PodSpec{
			NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
			TopologySpreadConstraints: spec.TopologySpreadConstraints, PreemptionPolicy: spec.PreemptionPolicy,
		},
	}
	p.requests[corev1.ResourcePods] = 1
	for _, name := range ClaimNames(pod) {
		p.claims = append(p.claims, claim{pod.Namespace, name})
	}
	return p
}

// ClaimNames lists a pod's PersistentVolumeClaims, with those of its ephemeral volumes.
func ClaimNames(pod *corev1.Pod) (names []string) {
	for i := range pod.Spec.Volumes {
		switch v := &pod.Spec.Volumes[i]; {
		case v.PersistentVolumeClaim != nil:
			names = append(names, v.PersistentVolumeClaim.ClaimName)
		case v.Ephemeral != nil:
			names = append(names, pod.Name+"-"+v.Name)
		}
	}
	return names
}

// HasClaims tells whether its place depends on PersistentVolumes.
func (p *Pod) HasClaims() bool { return len(p.claims) > 0 }

func (p *Pod) settleOn(n *node) {
	p.at = n
	n.take(p)
	p.group.count(n, p, 1)
}

func (p *Pod) leave() {
	p.at.release(p)
	p.group.count(p.at, p, -1)
	p.at = nil
}

func amountsOf(list corev1.ResourceList) map[corev1.ResourceName]int64 {
	amounts := make(map[corev1.ResourceName]int64, len(list)+1)
	for name, quantity := range list {
		if name == corev1.ResourceCPU {
			amounts[name] = quantity.MilliValue()
		} else {
			amounts[name] = quantity.Value()
		}
	}
	return amounts
}

// hostPortsOf leaves out those of an init container that has ended before the pod runs.
func hostPortsOf(spec *corev1.PodSpec) (ports []corev1.ContainerPort) {
	for i := range spec.InitContainers {
		if spec.InitContainers[i].RestartPolicy != nil {
			ports = append(ports, spec.InitContainers[i].Ports...)
		}
	}
	for i := range spec.Containers {
		ports = append(ports, spec.Containers[i].Ports...)
	}
	return slices.DeleteFunc(ports, func(port corev1.ContainerPort) bool { return port.HostPort == 0 })
}
