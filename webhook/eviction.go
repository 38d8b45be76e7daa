package webhook

import (
	"context"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/words"
)

// refreshTimeout keeps a slow API server from holding up everybody's evictions.
const refreshTimeout = time.Second

// eviction stops a drain that goes on after its cordon was refused, as kubectl's does, and judges one that needed no cordon.
func (h handlers) eviction(ctx context.Context, call admission.Request) admission.Response {
	h.refresh(ctx, refreshTimeout)
	node := h.drainedWithoutCordon(ctx, call)
	if node == nil {
		return h.podRemoval(ctx, call)
	}
	if isDryRunEviction(call) {
		call.DryRun = new(true)
	}
	switch {
	case node.NotReady:
		return h.allowFencing(ctx, call, node)
	case isContained(node.Object):
		return h.judgeContained(ctx, call, node)
	default:
		// One actor may cordon and another drain, as when a Machine is deleted. So the claim alone refuses no eviction.
		return h.judgeSecondUser(ctx, call, node, func(r gates.Result) bool { return r.State != gates.Open && r.Kind != gates.KindClaim })
	}
}

// podDelete does the same for a drain that deletes. The API server asks only about users who have been refused, and waits a second.
func (h handlers) podDelete(ctx context.Context, call admission.Request) admission.Response {
	h.refresh(ctx, refreshTimeout/2)
	return h.podRemoval(ctx, call)
}

// refresh reads the refusals that another replica gave a moment ago.
func (h handlers) refresh(ctx context.Context, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := h.Admitter.Refresh(ctx); err != nil {
		log.FromContext(ctx).V(1).Info("Using the refusals in memory", "reason", err)
	}
}

// drainedWithoutCordon returns the pod's node if it is contained, or cordoned for somebody else. kubectl sends no
// cordon then. The user must be one who could drain it: an autoscaler of pods or a descheduler never depends on us.
func (h handlers) drainedWithoutCordon(ctx context.Context, call admission.Request) *gates.Node {
	taken, user := h.slots(), call.UserInfo.Username
	isOthers := func(node *corev1.Node) bool {
		return node.Spec.Unschedulable && (isContained(node) || h.isNewDrain(node, taken[node.Name].Claims, user))
	}
	if !slices.ContainsFunc(h.Nodes.Nodes(), isOthers) {
		return nil
	}
	pod, err := h.podOf(ctx, call)
	if err != nil {
		return nil
	}
	node, found := h.Nodes.Node(pod.Spec.NodeName)
	if !found || !isOthers(node.Object) || isLeftByRun(pod, node.Object, taken[node.Name].Claims) {
		return nil
	}
	if mayCordon, _ := h.cluster.mayChangeNodes(ctx, call.UserInfo, "patch"); !mayCordon {
		return nil
	}
	return node
}

// isDryRunEviction reads the body, where an eviction has its options.
func isDryRunEviction(call admission.Request) bool {
	eviction, err := decode[policyv1.Eviction](call.Object)
	return err == nil && eviction.DeleteOptions != nil && len(eviction.DeleteOptions.DryRun) > 0
}

// podRemoval refuses to take a pod off a node whose cordon its user was refused. Whatever it cannot find out, it allows.
func (h handlers) podRemoval(ctx context.Context, call admission.Request) admission.Response {
	refused := h.Admitter.RefusedCordons(call.UserInfo.Username)
	if len(refused) == 0 {
		return admission.Allowed("")
	}
	pod, err := h.podOf(ctx, call)
	if err != nil {
		return admission.Allowed("")
	}
	at, wasRefused := refused[pod.Spec.NodeName]
	// Fencing a dead node takes a forced delete of its pods.
	if node, found := h.Nodes.Node(pod.Spec.NodeName); !wasRefused || found && node.NotReady {
		return admission.Allowed("")
	}
	return admission.Denied(fmt.Sprintf("your cordon of %s was refused at %s, so its pods stay. %s",
		pod.Spec.NodeName, words.Time(at), h.cordonNow(call, pod.Spec.NodeName)))
}

// podOf reads the pod of an eviction, which does not name its node.
func (h handlers) podOf(ctx context.Context, call admission.Request) (*corev1.Pod, error) {
	if call.Operation == admissionv1.Delete {
		return decode[corev1.Pod](call.OldObject)
	}
	return h.cluster.pod(ctx, call.Namespace, call.Name)
}

// cordonNow says what would happen to the user's cordon now.
func (h handlers) cordonNow(call admission.Request, name string) string {
	if node, found := h.Nodes.Node(name); found {
		if verdict := h.preview(requestOf(call, gates.OperationCordon, node)); !verdict.Allowed {
			return verdict.Message
		}
	}
	return "A cordon would pass now: drain it again."
}
