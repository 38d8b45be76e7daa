package webhook

import (
	"context"
	"fmt"
	"slices"
	"strings"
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
	node := h.drainedWithoutCordon(ctx, call)
	if node == nil {
		return h.podRemoval(ctx, call)
	}
	if isDryRunEviction(call) {
		call.DryRun = new(true)
	}
	switch {
	case node.NotReady:
		// Fencing must work, and go on if the node comes back.
		h.beginDrain(ctx, call, node)
		return h.podRemoval(ctx, call)
	case isContained(node.Object):
		return h.judgeContained(ctx, call, node)
	default:
		return h.judgeSecondUser(ctx, call, node)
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
		return node.Spec.Unschedulable && (isContained(node) || isAnothersCordon(node, taken[node.Name].Claims, user) && !h.Admitter.HasBegunDrain(user, node.Name))
	}
	if !slices.ContainsFunc(h.Nodes.Nodes(), isOthers) {
		return nil
	}
	pod, err := h.podOf(ctx, call)
	if err != nil {
		return nil
	}
	node, found := h.Nodes.Node(pod.Spec.NodeName)
	if !found || !isOthers(node.Object) {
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

// isAnothersCordon is true of one that was not admitted for the user, even if nobody knows whose it is. It is false
// where nodegate itself drains, after break-glass, and of a machine that goes down whatever we answer.
func isAnothersCordon(node *corev1.Node, claims []gates.Claim, user string) bool {
	owner, actor := kube.CordonOwner(node), &gates.Actor{User: user}
	isOurs := strings.HasPrefix(owner, slots.RunCordonOwner("")) || strings.HasPrefix(owner, slots.RequestCordonOwner(""))
	isBreakGlass := len(claims) == 0 && node.Annotations[kube.BreakGlassAnnotation] != ""
	letsPass := func(c gates.Claim) bool { return c.Is(actor) || c.Operation.IsOwnWork() || c.IsByRemover(node.Name) }
	return !isOurs && !isBreakGlass && !slices.ContainsFunc(claims, letsPass) && !gates.MarkedForRemoval(node)
}

// judgeContained judges the cordon that this drain did not need. If that passes, it is the drainer's own.
func (h handlers) judgeContained(ctx context.Context, call admission.Request, node *gates.Node) admission.Response {
	request := requestOf(call, gates.OperationCordon, node)
	verdict := h.preview(request)
	switch {
	case verdict.Basis == gates.BasisAdmitted:
	case verdict.Allowed:
		verdict = h.admit(ctx, call, request, slots.Cordon(node.Object))
	default:
		verdict = h.reportOnly(ctx, call, request)
	}
	return answerDrain(verdict, node.Name+" is contained, which admits no drain. ")
}

// judgeSecondUser judges the first eviction of a drain under somebody else's cordon.
func (h handlers) judgeSecondUser(ctx context.Context, call admission.Request, node *gates.Node) admission.Response {
	request, response := requestOf(call, gates.OperationCordon, node), admission.Allowed("")
	// One actor may cordon and another drain, as when a Machine is deleted. So the claim alone refuses nothing.
	isObstacle := func(r gates.Result) bool { return r.State != gates.Open && r.Kind != gates.KindClaim }
	if slices.ContainsFunc(h.preview(request).Gates, isObstacle) {
		response = answerDrain(h.reportOnly(ctx, call, request), node.Name+" was not admitted for you, so your drain is judged anew. ")
	}
	if response.Allowed {
		h.beginDrain(ctx, call, node)
	}
	return response
}

func (h handlers) beginDrain(ctx context.Context, call admission.Request, node *gates.Node) {
	if isDryRun(call) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	if err := h.Admitter.BeginDrain(ctx, call.UserInfo.Username, node.Object); err != nil {
		log.FromContext(ctx).Error(err, "The next eviction will be judged again")
	}
}

// reportOnly stores no refusal, which would also stop the deletes with which people fight an incident.
func (h handlers) reportOnly(ctx context.Context, call admission.Request, request gates.Request) gates.Verdict {
	return h.admit(ctx, call, request, slots.Holder{})
}

func answerDrain(verdict gates.Verdict, whyJudged string) admission.Response {
	if !verdict.Allowed {
		verdict.Message = whyJudged + verdict.Message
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
