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
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/words"
)

// refreshTimeout keeps a slow API server from holding up everybody's evictions.
const refreshTimeout = time.Second

// eviction stops a drain that goes on after its cordon was refused, as kubectl's does, and judges one that needed no cordon.
func (h handlers) eviction(ctx context.Context, call admission.Request) admission.Response {
	h.refresh(ctx, refreshTimeout)
	if node := h.drainedWithoutCordon(ctx, call); node != nil {
		return h.judgeMissingCordon(ctx, call, node)
	}
	return h.podRemoval(ctx, call)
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

// drainedWithoutCordon returns the pod's node if it is alive, and contained or cordoned for somebody else. kubectl sends no
// cordon then. The user must be one who could drain it: an autoscaler of pods or a descheduler never depends on us.
func (h handlers) drainedWithoutCordon(ctx context.Context, call admission.Request) *gates.Node {
	taken, actor := h.slots(), &gates.Actor{User: call.UserInfo.Username}
	isOthers := func(node *corev1.Node) bool {
		return node.Spec.Unschedulable && (isContained(node) || awaitsAnothersDrain(node, taken[node.Name].Claims, actor))
	}
	if !slices.ContainsFunc(h.Nodes.Nodes(), isOthers) {
		return nil
	}
	pod, err := h.podOf(ctx, call)
	if err != nil {
		return nil
	}
	node, found := h.Nodes.Node(pod.Spec.NodeName)
	if !found || node.NotReady || !isOthers(node.Object) {
		return nil
	}
	if mayCordon, _ := h.cluster.mayChangeNodes(ctx, call.UserInfo, "patch"); !mayCordon {
		return nil
	}
	return node
}

func isContained(node *corev1.Node) bool {
	_, is := kube.ContainmentOf(node)
	return is
}

// awaitsAnothersDrain is false once a drain has begun, which anybody may finish, and of a machine that goes down whatever we answer.
func awaitsAnothersDrain(node *corev1.Node, claims []gates.Claim, actor *gates.Actor) bool {
	has := func(kind corev1.NodeConditionType) bool {
		return kube.NodeCondition(node, kind).Status == corev1.ConditionTrue
	}
	letsPass := func(c gates.Claim) bool { return c.Is(actor) || c.Operation.IsOwnWork() || c.IsByRemover(node.Name) }
	return len(claims) > 0 && !slices.ContainsFunc(claims, letsPass) && !gates.MarkedForRemoval(node) && !has(corev1.NodeDrainInProgress) && !has(corev1.NodeDrained)
}

// judgeMissingCordon judges the cordon that this drain did not need.
func (h handlers) judgeMissingCordon(ctx context.Context, call admission.Request, node *gates.Node) admission.Response {
	request := requestOf(call, gates.OperationCordon, node)
	verdict, why := h.preview(request), " is contained, which admits no drain. "
	if !isContained(node.Object) {
		// One actor may cordon and another drain, as when a Machine is deleted. So the claim alone refuses nothing.
		if !slices.ContainsFunc(verdict.Gates, func(r gates.Result) bool { return r.State != gates.Open && r.Kind != gates.KindClaim }) {
			return admission.Allowed("")
		}
		why = " was admitted for somebody else, so your drain is judged anew. "
	}
	switch {
	case isDryRunEviction(call) || verdict.Basis == gates.BasisAdmitted:
	case verdict.Allowed && isContained(node.Object):
		verdict = h.admit(ctx, call, request, slots.Cordon(node.Object))
	default:
		// A stored refusal would also stop the deletes with which people fight an incident, and a second claim would hold the first.
		verdict = h.admit(ctx, call, request, slots.Holder{})
	}
	if !verdict.Allowed {
		verdict.Message = node.Name + why + verdict.Message
	}
	return answer(&verdict)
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
	if !wasRefused {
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
