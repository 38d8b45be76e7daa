package placement_test

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/drain/internal/placement"
)

var (
	web = placement.Workload{Namespace: "shop", Kind: "Deployment", Name: "web"}
	api = placement.Workload{Namespace: "shop", Kind: "Deployment", Name: "api"}
)

// newNode has two CPUs.
func newNode(name string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourcePods: resource.MustParse("10")},
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

func newPod(workload placement.Workload, node, cpu string) *corev1.Pod {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: workload.Namespace, Name: workload.Name, Labels: map[string]string{"app": workload.Name}},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
}

func newCluster(nodes ...*corev1.Node) *placement.Cluster {
	cluster := placement.NewCluster()
	for _, node := range nodes {
		cluster.AddNode(node)
	}
	return cluster
}

// scene has a pod that moves, and the one other node with the pod that stays there. Each pod asks for one CPU.
type scene struct {
	moving, staying *corev1.Pod
	other           *corev1.Node
}

func (s scene) outcome() placement.Outcome {
	cluster := newCluster(newNode("drained"), s.other)
	cluster.AddSettled(s.staying, api)
	cluster.AddMovable(placement.NewPod(s.moving, web))
	return cluster.Drain("drained")[web]
}

func newScene() scene {
	return scene{moving: newPod(web, "drained", "1"), staying: newPod(api, "other", "1"), other: newNode("other")}
}

func (s scene) overfill() {
	s.staying.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse("1001m")
}

func (s scene) taint() {
	s.other.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
}

func (s scene) bindPort(movingIP, stayingIP string) {
	s.moving.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostIP: movingIP, HostPort: 80}}
	s.staying.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostIP: stayingIP, HostPort: 80}}
}

func onHostOf(app string) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}}}
}

func TestTheObstacleNamesWhatKeepsAPodOffTheOtherNode(t *testing.T) {
	for obstacle, change := range map[string]func(scene){
		"2 unschedulable":               func(s scene) { s.other.Spec.Unschedulable = true },
		"1 not Ready":                   func(s scene) { s.other.Status.Conditions = nil },
		"1 outside its node affinity":   func(s scene) { s.moving.Spec.NodeSelector = map[string]string{"disk": "ssd"} },
		"1 with an untolerated taint":   scene.taint,
		"1 with insufficient cpu":       scene.overfill,
		"1 with too many pods":          func(s scene) { s.other.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("1") },
		"1 with its host port taken":    func(s scene) { s.bindPort("192.0.2.1", "0.0.0.0") },
		"the scheduler may put it back": func(s scene) { s.moving.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} },
		"1 outside its pod affinity": func(s scene) {
			s.moving.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: onHostOf("cache")}}
		},
		"1 against pod anti-affinity": func(s scene) {
			s.staying.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: onHostOf("web")}}
		},
	} {
		s := newScene()
		change(s)
		NewWithT(t).Expect(s.outcome()).To(And(HaveField("Placed", 0), HaveField("Obstacle", ContainSubstring(obstacle))), obstacle)
	}
}

func TestWhatIsNoObstacle(t *testing.T) {
	for name, change := range map[string]func(scene){
		"an exact fit":                  func(scene) {},
		"a taint that it tolerates":     func(s scene) { s.taint(); s.moving.Spec.Tolerations = []corev1.Toleration{{Key: "gpu"}} },
		"a pod that has finished":       func(s scene) { s.overfill(); s.staying.Status.Phase = corev1.PodSucceeded },
		"its port on another's address": func(s scene) { s.bindPort("192.0.2.1", "192.0.2.2") },
	} {
		s := newScene()
		change(s)
		NewWithT(t).Expect(s.outcome()).To(And(HaveField("Placed", 1), HaveField("Obstacle", "")), name)
	}
}

func TestOnlyAPodThatMayPreemptIsRescuedByIt(t *testing.T) {
	g, s := NewWithT(t), newScene()
	s.overfill()
	g.Expect(s.outcome().Rescuer).To(BeEmpty())
	s.moving.Spec.Priority = new(int32(1))
	g.Expect(s.outcome().Rescuer).To(Equal(placement.Preemption))
	s.moving.Spec.PreemptionPolicy = new(corev1.PreemptNever)
	g.Expect(s.outcome().Rescuer).To(BeEmpty())
}

func TestEitherOfTwoRivalsMayLoseUnlessTheyLeaveInLine(t *testing.T) {
	outcomes := func(pace placement.Pace) map[placement.Workload]placement.Outcome {
		cluster := newCluster(newNode("drained"), newNode("other"))
		for _, workload := range []placement.Workload{web, api} {
			pod := placement.NewPod(newPod(workload, "drained", "2"), workload)
			pod.Pace = pace
			cluster.AddMovable(pod)
		}
		return cluster.Drain("drained")
	}
	g := NewWithT(t)
	mayLose := And(HaveField("Placed", 0), HaveField("Contested", true))
	g.Expect(outcomes(placement.AnyTime)).To(ConsistOf(mayLose, mayLose))
	g.Expect(outcomes(placement.MayLead)).To(ConsistOf(And(HaveField("Placed", 1), HaveField("PlaceInLine", 1)), HaveField("Placed", 0)))
}

func TestAPodWithNowhereToGoTakesItsNodeWhenItReturns(t *testing.T) {
	g, cluster := NewWithT(t), newCluster(newNode("only"))
	cluster.AddMovable(placement.NewPod(newPod(web, "only", "1"), web))
	cluster.Drain("only")
	g.Expect(cluster.ReadyPods(web)).To(BeZero())
	cluster.Return(false, "only")
	g.Expect(cluster.MovableOn("only")).To(HaveLen(1))
}
