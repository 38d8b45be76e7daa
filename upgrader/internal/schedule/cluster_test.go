package schedule

import (
	"testing"

	"github.com/nodegate/nodegate/gates"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/upgrader/internal/cluster"
)

const controlPlaneLabel = "node-role.kubernetes.io/control-plane"

func node(label, version, architecture string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "n", Labels: map[string]string{label: ""}},
		Status:     corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: version, Architecture: architecture}},
	}
}

func staticPod(name, image string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Labels: map[string]string{"tier": "control-plane", "component": name}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: name, Image: image}}}}
}

func TestSurveySeesAControlPlaneThatIsAheadOfItsKubelet(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Survey(
		[]*corev1.Node{node(controlPlaneLabel, "v1.33.5", "amd64"), node("a", "v1.33.2+k3s1", "arm64"), node("joining", "", "")},
		cluster.ComponentsOf([]*corev1.Pod{
			staticPod("kube-apiserver", "mirror:5000/kube-apiserver:v1.34.1@sha256:00"),
			staticPod("kube-scheduler", "mirror:5000/kube-scheduler@sha256:00"),
			staticPod("kube-vip", "kube-vip:v1.99.0"),
		}, nil), nil,
	)).To(Equal(Cluster{Oldest: Version{33, 2}, Newest: Version{34, 1}, ControlPlane: Version{34, 1}, Architectures: []string{"amd64", "arm64"}}))
}

func TestSurveyLeavesOutWorkersThatNoRunWouldTouch(t *testing.T) {
	scope := &metav1.LabelSelector{MatchLabels: map[string]string{"ours": ""}}
	nodes := []*corev1.Node{node(controlPlaneLabel, "v1.33.5", ""), node("ours", "v1.33.4", ""), node("theirs", "v1.31.0", "s390x")}
	NewWithT(t).Expect(Survey(nodes, nil, scope)).To(Equal(Cluster{Oldest: Version{33, 4}, Newest: Version{33, 5}, ControlPlane: Version{33, 5}}))
}

func TestSurveyFailsOnWhatItCannotRead(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Survey(nil, nil, nil)).Error().To(MatchError("no node reports a version"))
	g.Expect(Survey([]*corev1.Node{node("a", "fake", "")}, nil, nil)).Error().To(MatchError(`node n: "fake" is not a Kubernetes version`))
}

func TestSurveyLeavesOutADeadWorkerThatIsIgnored(t *testing.T) {
	dead := node("dead", "v1.33.1", "")
	dead.Labels[gates.IgnoreLabel] = "true"
	level := Version{33, 5}
	NewWithT(t).Expect(Survey([]*corev1.Node{node(controlPlaneLabel, "v1.33.5", ""), dead}, nil, nil)).To(Equal(Cluster{Oldest: level, Newest: level, ControlPlane: level}))
}
