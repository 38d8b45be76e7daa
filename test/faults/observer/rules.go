package observer

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

const (
	ourDomain   = "nodegate.dev/"
	cordonOwner = ourDomain + "cordoned-by"
	replaces    = ourDomain + "replaces"
	// drainRule is set by a pod's owner, and not by a drain.
	drainRule = ourDomain + "drain"
	aCordon   = "a cordon"
)

func (w *world) checkNode(before, after *corev1.Node) {
	if after.Spec.Unschedulable && !before.Spec.Unschedulable {
		w.checkCordon(after)
	}
	was, is := before.Status.NodeInfo, after.Status.NodeInfo
	if is.BootID != was.BootID {
		if w.reboots[after.UID]++; w.reboots[after.UID] > 1 {
			w.violate(Order, "%s was rebooted again", after.Name)
		}
	}
	if is.KubeletVersion != was.KubeletVersion {
		w.checkSkew(after)
	}
	if release(after).Minor() > release(before).Minor()+1 {
		w.violate(Order, "%s went from %s straight to %s", after.Name, was.KubeletVersion, is.KubeletVersion)
	}
}

func (w *world) checkCordon(node *corev1.Node) {
	var out []string
	cordoned := slices.DeleteFunc(all[*corev1.Node](w), func(other *corev1.Node) bool { return !other.Spec.Unschedulable })
	for _, other := range slices.Concat(cordoned, w.goneInMaintenance()) {
		out = append(out, other.Name)
		if isControlPlane(node) && isControlPlane(other) {
			w.violate(Budget, "control plane %s was cordoned beside %s", node.Name, other.Name)
		}
	}
	if len(out) >= w.budget {
		w.violate(Budget, "%s was cordoned with %v out already", node.Name, out)
	}
	if w.underWay != nil && !w.underWay[node.Name] {
		w.violate(Gates, "%s was chosen and cordoned behind a closed gate", node.Name)
	}
}

// trackGate excuses the nodes that may have been admitted before the gate closed.
func (w *world) trackGate(closed bool) {
	switch {
	case !closed:
		w.underWay = nil
	case w.underWay == nil:
		w.underWay = map[string]bool{}
		for _, r := range all[*run](w) {
			for _, node := range r.Status.Active {
				w.underWay[node.Name] = true
			}
		}
	}
}

func (w *world) checkSkew(worker *corev1.Node) {
	if isControlPlane(worker) {
		return
	}
	for _, other := range all[*corev1.Node](w) {
		if isControlPlane(other) && release(other).LessThan(release(worker)) {
			w.violate(Order, "%s is ahead of %s", worker.Name, other.Name)
		}
	}
}

func (w *world) checkNewPod(pod *corev1.Pod) {
	for _, other := range all[*corev1.Pod](w) {
		if work := workOf(pod); work != "" && work == workOf(other) && !isDuplicateOf(pod, other) {
			w.violate(Order, "%s runs twice at once, in %s and %s", work, other.Name, pod.Name)
		}
	}
}

// isDuplicateOf is true of a pod that the Job controller made because the reply to its first
// request was lost. No field of a Job prevents that, unlike the replacement of a terminating pod.
func isDuplicateOf(pod, other *corev1.Pod) bool {
	job := metav1.GetControllerOf(other)
	return job != nil && other.DeletionTimestamp == nil && slices.ContainsFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.UID == job.UID })
}

// workOf names the step that a pod is doing or is about to do, if any.
func workOf(pod *corev1.Pod) string {
	step := pod.Labels[ourDomain+"step"]
	if step == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return ""
	}
	for _, container := range pod.Spec.Containers {
		for _, variable := range container.Env {
			if variable.Name == "NODEGATE_HOOK" && variable.Value != "" {
				step = "hook " + variable.Value
			}
		}
	}
	return fmt.Sprintf("%s of %s for %s", step, pod.Annotations[ourDomain+"target-node"], pod.Labels[ourDomain+"run"])
}

// checkRemoval counts the pods itself, and does not believe a budget's status.
func (w *world) checkRemoval(pod *corev1.Pod) {
	for _, budget := range all[*policyv1.PodDisruptionBudget](w) {
		outside := func(pod *corev1.Pod) bool {
			return pod.Namespace != budget.Namespace || !labels.SelectorFromSet(budget.Spec.Selector.MatchLabels).Matches(labels.Set(pod.Labels))
		}
		peers := slices.DeleteFunc(all[*corev1.Pod](w), outside)
		down := len(slices.DeleteFunc(slices.Clone(peers), serves))
		switch {
		case outside(pod) || len(peers)-down > budget.Spec.MinAvailable.IntValue():
		case len(budget.OwnerReferences) > 0:
			w.violate(Pods, "%s was removed past a budget that an operator guards", pod.Name)
		case down > 0:
			w.violate(Pods, "%s was removed past its budget with a replica down", pod.Name)
		}
	}
}

func (w *world) checkStatus(r *run) {
	if status := r.Status; status.Phase != "" && (status.Reason == "" || status.Message == "") {
		w.violate(Ending, "%s is %s and does not say why", r.Name, status.Phase)
	}
}

// checkEnding expects that whoever else cordoned a node has lifted that again.
func (w *world) checkEnding() {
	for _, r := range all[*run](w) {
		if status := r.Status; status.Phase != succeeded && status.Phase != "Aborted" {
			w.violate(Ending, "%s has not ended: %s: %s", r.Name, status.Phase, status.Message)
			return
		}
	}
	for _, object := range w.objects {
		for _, trace := range w.tracesOn(object) {
			w.violate(Ending, "%s is left with %s", object.GetName(), trace)
		}
	}
}

func (w *world) tracesOn(object metav1.Object) []string {
	switch object := object.(type) {
	case *corev1.Node:
		return slices.DeleteFunc(tracesOnNode(object), func(trace string) bool { return w.leftOnPurpose(object, trace) })
	case *corev1.Pod:
		if object.Labels[ourDomain+"step"] == "" && object.DeletionTimestamp == nil {
			return slices.DeleteFunc(ourKeys(object), func(key string) bool { return key == drainRule })
		}
	case *batchv1.Job:
		if !slices.ContainsFunc(object.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed
		}) {
			return []string{"work to do"}
		}
	case *appsv1.Deployment:
		if *object.Spec.Replicas == 0 {
			return []string{"no replicas"}
		}
	case *run:
		return object.Finalizers
	}
	return nil
}

// leftOnPurpose allows the cordon of a node that the run names as unverified, and
// the mark by which a later run finds the replacement of a node that this one did not remove.
func (w *world) leftOnPurpose(node *corev1.Node, trace string) bool {
	switch trace {
	case aCordon, cordonOwner:
		return slices.ContainsFunc(all[*run](w), func(r *run) bool {
			listed := slices.ContainsFunc(r.Status.Unverified, func(left activeNode) bool { return left.Name == node.Name })
			return listed && strings.Contains(r.Status.Message, node.Name)
		})
	case replaces:
		return w.objects[types.UID(node.Annotations[replaces])] != nil || slices.ContainsFunc(all[*run](w), func(r *run) bool {
			return strings.Contains(strings.Join(r.Status.Notes, "\n"), "its replacement "+node.Name+" stays")
		})
	}
	return false
}

func tracesOnNode(node *corev1.Node) []string {
	traces := ourKeys(node)
	if node.Spec.Unschedulable {
		traces = append(traces, aCordon)
	}
	if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; excluded {
		traces = append(traces, corev1.LabelNodeExcludeBalancers)
	}
	for _, taint := range node.Spec.Taints {
		if strings.HasPrefix(taint.Key, ourDomain) {
			traces = append(traces, taint.Key)
		}
	}
	return traces
}

func ourKeys(object metav1.Object) []string {
	var keys []string
	for _, set := range []map[string]string{object.GetLabels(), object.GetAnnotations()} {
		for key := range set {
			if strings.HasPrefix(key, ourDomain) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// checkSurge judges the removal of a Ready pod. A drain reports a surge by a label on the pod, until it gives the surge up.
func (w *world) checkSurge(pod *corev1.Pod) {
	if pod.Labels[ourDomain+"surging"] == "" {
		return
	}
	for _, deployment := range all[*appsv1.Deployment](w) {
		belongs := func(other *corev1.Pod) bool {
			return other.Namespace == deployment.Namespace && labels.SelectorFromSet(deployment.Spec.Selector.MatchLabels).Matches(labels.Set(other.Labels))
		}
		relieves := func(other *corev1.Pod) bool { return belongs(other) && other.Spec.NodeName != pod.Spec.NodeName }
		if belongs(pod) && !slices.ContainsFunc(w.servingAsFarAsKnown(), relieves) {
			w.violate(Surge, "%s was removed in a surge, and %s has no Ready pod on another node", pod.Name, deployment.Name)
		}
	}
}

// servingAsFarAsKnown lists the Ready pods, and those that an unseen fault has just taken.
func (w *world) servingAsFarAsKnown() []*corev1.Pod {
	pods := slices.DeleteFunc(all[*corev1.Pod](w), func(pod *corev1.Pod) bool { return !serves(pod) })
	for _, taken := range w.servedBefore {
		pods = append(pods, taken...)
	}
	return pods
}
