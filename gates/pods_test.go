package gates

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type podOption func(*corev1.Pod)

// pod makes a Ready pod of the DaemonSet net/cni.
func pod(name, nodeName string, options ...podOption) *corev1.Pod {
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "net", Name: name, Labels: map[string]string{"app": "cni"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Name: "cni", Controller: new(true)}},
		},
		Spec:   corev1.PodSpec{NodeName: nodeName},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: readyCondition},
	}
	for _, option := range options {
		option(p)
	}
	return p
}

func unready(p *corev1.Pod)     { p.Status.Conditions = nil }
func terminating(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.NewTime(noon)) }
func succeeded(p *corev1.Pod)   { p.Status = corev1.PodStatus{Phase: corev1.PodSucceeded} }

func pinnedTo(name string) podOption {
	term := corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: "In", Values: []string{name}}}}
	return func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
		}}
	}
}

func pods(list ...*corev1.Pod) []*corev1.Pod { return list }

func daemonSet(app string, desired int32) []*appsv1.DaemonSet {
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "net", Name: app}}
	set.Spec.Template.Labels = map[string]string{"app": app}
	set.Status.DesiredNumberScheduled = desired
	return []*appsv1.DaemonSet{set}
}

func TestPodsReady(t *testing.T) {
	const gate = "podsReady: {namespace: net, selector: app=cni}"
	ab, onA := nodes(node("a"), node("b")), pod("cni-a", "a")
	bUnready := world{nodes: ab, pods: pods(onA, pod("cni-b", "b", unready))}
	bLacks := world{nodes: ab, pods: pods(onA), daemonSets: daemonSet("cni", 2)}
	tainted := node("c", func(n *corev1.Node) {
		n.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
	})
	runGateCases(t, map[string]gateCase{
		"all Ready":             {gate, world{nodes: ab, pods: pods(onA, pod("cni-b", "b")), daemonSets: daemonSet("cni", 2)}, "a", Open, "2 of 2 pods Ready"},
		"unready elsewhere":     {gate, bUnready, "a", Closed, "net/cni-b is not Ready"},
		"unready on the target": {gate, bUnready, "b", Open, "1 of 2 pods Ready"},
		"unready in admitted maintenance": {gate, world{nodes: ab, pods: bUnready.pods, slots: []string{"b"}}, "a",
			Open, "1 of 2 pods Ready"},
		"unready on a node that is left out": {gate, world{nodes: nodes(node("a"), node("b", label(IgnoreLabel, "true"))), pods: bUnready.pods}, "a",
			Open, "1 of 2 pods Ready"},
		"unscheduled":                  {gate, world{nodes: ab, pods: pods(onA, pod("cni-x", "", unready))}, "a", Closed, "net/cni-x is not Ready"},
		"unscheduled, for the target":  {gate, world{nodes: ab, pods: pods(onA, pod("cni-x", "", unready, pinnedTo("b")))}, "b", Open, "1 of 2 pods Ready"},
		"a pod that has ended":         {gate, world{nodes: ab, pods: pods(onA, pod("old", "b", succeeded))}, "a", Open, "1 of 1 pod Ready"},
		"no pods":                      {gate, world{nodes: ab}, "a", Unknown, "there is no pod in net with app=cni"},
		"the DaemonSet lacks a pod":    {gate, bLacks, "a", Closed, "DaemonSet net/cni has no pod on b"},
		"it lacks the target's":        {gate, bLacks, "b", Open, "1 of 1 pod Ready"},
		"another DaemonSet lacks pods": {gate, world{nodes: ab, pods: pods(onA), daemonSets: daemonSet("logs", 2)}, "a", Open, "1 of 1 pod Ready"},
		"it wants none on a tainted node": {gate, world{nodes: append(nodes(tainted), ab...), pods: pods(onA), daemonSets: daemonSet("cni", 2)}, "b",
			Open, "1 of 1 pod Ready"},
		"it lacks more than there are nodes for": {gate, world{nodes: ab, pods: pods(onA), daemonSets: daemonSet("cni", 3)}, "b",
			Closed, "DaemonSet net/cni lacks 2 pods"},
		"its pod is being deleted": {gate, world{nodes: ab, pods: pods(onA, pod("cni-b", "b", terminating)), daemonSets: daemonSet("cni", 2)}, "a",
			Closed, "DaemonSet net/cni has no pod on b"},
	})
}

func TestNoPods(t *testing.T) {
	const gate = "noPods: {selector: app=cni}"
	ab := nodes(node("a"), node("b"))
	onA := world{nodes: ab, pods: pods(pod("backup", "a"))}
	everywhere := world{nodes: fleet(1000, 0)}
	for i, n := range everywhere.nodes {
		everywhere.pods = append(everywhere.pods, pod(fmt.Sprint("backup-", i), n.Name))
	}
	runGateCases(t, map[string]gateCase{
		"on the target":       {gate, onA, "a", Closed, "a runs net/backup"},
		"on another node":     {gate, onA, "b", Open, "no pod with app=cni is on b"},
		"no target":           {gate, onA, "", Closed, "still running: net/backup"},
		"no such pods at all": {gate, world{nodes: ab}, "a", Open, "no pod with app=cni is on a"},
		"still terminating":   {gate, world{nodes: ab, pods: pods(pod("backup", "a", terminating))}, "a", Closed, "a runs net/backup"},
		"ended":               {gate, world{nodes: ab, pods: pods(pod("backup", "a", succeeded))}, "a", Open, "no pod with app=cni is on a"},
		"on the last of many": {gate, everywhere, "n0999", Closed, "n0999 runs 1 pod with app=cni"},
	})
}
