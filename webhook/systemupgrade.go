package webhook

import (
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodegate/nodegate/gates"
)

// waitsForControlPlane explains why a Job of system-upgrade-controller cannot
// make progress yet, or returns "".
//
// Its usual pair of plans creates a control-plane Job and a worker Job at once.
// The worker's first container, "prepare PLAN", waits until every control-plane
// node has the new version. If it won the only slot, both would wait for ever.
func waitsForControlPlane(job *batchv1.Job, nodes []*corev1.Node) string {
	plan, wanted := awaitedPlan(job), job.Labels[sucVersionLabel]
	if plan == "" {
		return ""
	}
	var awaited *corev1.Node
	for _, node := range nodes {
		if !gates.IsControlPlane(node) {
			continue
		}
		if node.Name == job.Labels[sucNodeLabel] {
			return ""
		}
		if behind(node.Status.NodeInfo.KubeletVersion, wanted) && (awaited == nil || node.Name < awaited.Name) {
			awaited = node
		}
	}
	if awaited == nil {
		return ""
	}
	return fmt.Sprintf("this Job would hold a slot while it waits for plan %.63q: control-plane node %s is at %.40s, not %s. "+
		"It is admitted once the control plane is upgraded", plan, awaited.Name, awaited.Status.NodeInfo.KubeletVersion, wanted)
}

func awaitedPlan(job *batchv1.Job) string {
	for _, container := range job.Spec.Template.Spec.InitContainers {
		if container.Name == "prepare" && len(container.Args) == 2 && container.Args[0] == "prepare" {
			return container.Args[1]
		}
	}
	return ""
}

// behind compares a kubelet's version with a label's, where "+k3s1" is spelt "-k3s1".
func behind(kubelet, label string) bool {
	have, err := version.ParseSemantic(strings.ReplaceAll(kubelet, "+", "-"))
	if err != nil {
		return false
	}
	want, err := version.ParseSemantic(label)
	if err != nil || want.Major() != have.Major() {
		return false
	}
	if want.PreRelease() == "" || have.PreRelease() == "" {
		return have.WithPreRelease("0").LessThan(want.WithPreRelease("0"))
	}
	return have.LessThan(want)
}
