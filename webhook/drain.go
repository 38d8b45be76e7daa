package webhook

import (
	"context"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/kube"
)

// drain judges the empty write with which nodegate drain asks for a node that is cordoned already.
// A script goes on to the host after it, so another's claim refuses it, which it does not an eviction.
func (h handlers) drain(ctx context.Context, call admission.Request) admission.Response {
	object, err := decode[corev1.Node](call.OldObject)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	h.refresh(ctx, refreshTimeout)
	node := gates.NodeOf(object)
	claims := h.slots()[node.Name].Claims
	isHeld := len(claims) > 0 && !gates.MarkedForRemoval(object) && h.preview(requestOf(call, gates.OperationCordon, node)).ClaimedBy() != ""
	switch {
	case node.NotReady && !isHeld:
		return h.allowFencing(ctx, call, node)
	case isContained(object):
		return h.judgeContained(ctx, call, node)
	case !isHeld && !h.isNewDrain(object, claims, call.UserInfo.Username):
		return admission.Allowed("")
	}
	return h.judgeSecondUser(ctx, call, node, func(r gates.Result) bool { return r.State != gates.Open })
}

func isContained(node *corev1.Node) bool {
	_, is := kube.ContainmentOf(node)
	return is
}

// isNewDrain is true of a cordoned node that the user has not been let in to drain.
func (h handlers) isNewDrain(node *corev1.Node, claims []gates.Claim, user string) bool {
	return isAnothersCordon(node, claims, user) && !h.Admitter.HasBegunDrain(user, node.Name)
}

// isAnothersCordon is true of one that was not admitted for the user, even if nobody knows whose it is.
// It is false after break-glass, and of a machine that goes down whatever we answer.
func isAnothersCordon(node *corev1.Node, claims []gates.Claim, user string) bool {
	isBreakGlass := len(claims) == 0 && node.Annotations[kube.BreakGlassAnnotation] != ""
	letsPass := func(c gates.Claim) bool { return c.Is(&gates.Actor{User: user}) || c.IsByRemover(node.Name) }
	return !isBreakGlass && !slices.ContainsFunc(claims, letsPass) && !gates.MarkedForRemoval(node)
}

// isLeftByRun is true of a pod that outlasts a run's drain. Whatever replaces the machine drains it once more, under another name.
func isLeftByRun(pod *corev1.Pod, node *corev1.Node, claims []gates.Claim) bool {
	isDrained := kube.NodeCondition(node, corev1.NodeDrained).Status == corev1.ConditionTrue
	return (isDrained || kube.ToleratesCordon(&pod.Spec)) && slices.ContainsFunc(claims, func(c gates.Claim) bool { return c.Operation.IsRun() })
}

// allowFencing also lets the drain of a dead node go on if the node comes back.
func (h handlers) allowFencing(ctx context.Context, call admission.Request, node *gates.Node) admission.Response {
	h.beginDrain(ctx, call, node)
	return admission.Allowed("")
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

// judgeSecondUser judges the beginning of a drain under somebody else's cordon.
func (h handlers) judgeSecondUser(ctx context.Context, call admission.Request, node *gates.Node, isObstacle func(gates.Result) bool) admission.Response {
	request, response := requestOf(call, gates.OperationCordon, node), admission.Allowed("")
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
	if _, err := h.Admitter.BeginDrain(ctx, requestOf(call, gates.OperationCordon, node)); err != nil {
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
