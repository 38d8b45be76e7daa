package webhook

import (
	"context"
	"fmt"
	"net/http"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/maintenance"
)

// job judges the start of an upgrade Job: its creation, or the end of its pause.
func (h handlers) job(ctx context.Context, request admission.Request) admission.Response {
	job, err := decode[batchv1.Job](request.Object)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	review := h.reviewOf(ctx, request, job)
	if isSystemUpgrade(job) {
		if review.Trusted, err = h.cluster.mayChangeNodes(ctx, request.UserInfo); err != nil {
			return h.hold(ctx, review, fmt.Sprintf("could not tell whether this Job takes a slot: %v", err))
		}
	}
	if reason := h.wouldDeadlock(ctx, job); reason != "" {
		return h.hold(ctx, review, reason)
	}
	verdict := h.keeper.Review(ctx, review)
	return answer(&verdict)
}

func (h handlers) reviewOf(ctx context.Context, request admission.Request, job *batchv1.Job) maintenance.Request {
	target := jobMarks(job).target()
	review := maintenance.Request{User: request.UserInfo, Node: h.keeper.Node(ctx, target), Job: job, DryRun: isDryRun(request)}
	if review.Node == nil {
		review.MissingNode = target
	}
	return review
}

func (h handlers) preview(ctx context.Context, review maintenance.Request) gates.Verdict {
	review.DryRun = true
	return h.keeper.Review(ctx, review)
}

// hold refuses a Job for a reason other than the gates, if its rule refuses anything. A closed gate is said first.
func (h handlers) hold(ctx context.Context, review maintenance.Request, reason string) admission.Response {
	verdict := h.preview(ctx, review)
	switch {
	case verdict.Action != gates.Enforce:
		verdict = h.keeper.Review(ctx, review)
	case verdict.Allowed:
		return admission.Denied(reason)
	}
	return answer(&verdict)
}
