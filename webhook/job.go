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

// job judges an upgrade Job that is created or resumed.
func (h handlers) job(ctx context.Context, request admission.Request) admission.Response {
	job, err := decode[batchv1.Job](request.Object)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	target := jobMarks(job).target()
	review := maintenance.Request{User: request.UserInfo, Node: h.keeper.Node(ctx, target), Job: job, DryRun: isDryRun(request)}
	if reason := h.wouldDeadlock(ctx, review); reason != "" {
		return admission.Denied(reason)
	}
	verdict := h.keeper.Review(ctx, review)
	if target != "" && review.Node == nil {
		return answer(&verdict).WithWarnings(fmt.Sprintf("nodegate: there is no node %.80q, so the gates judged the cluster as a whole", target))
	}
	return answer(&verdict)
}

// wouldDeadlock says why a Job that the gates allow must not take a slot yet, or returns "".
func (h handlers) wouldDeadlock(ctx context.Context, review maintenance.Request) string {
	if awaitedPlan(review.Job) == "" {
		return ""
	}
	review.DryRun = true
	if verdict := h.keeper.Review(ctx, review); !verdict.Allowed || verdict.Action != gates.Enforce {
		return ""
	}
	return waitsForControlPlane(review.Job, h.keeper.Nodes(ctx))
}
