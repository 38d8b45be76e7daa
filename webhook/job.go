package webhook

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/kube"
)

// job judges the start of an upgrade Job: its creation, or the end of its pause.
func (h handlers) job(ctx context.Context, call admission.Request) admission.Response {
	job, err := decode[batchv1.Job](call.Object)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	request := h.jobRequest(call, job)
	takesSlot, obstacle := slices.Contains(h.JobNamespaces, job.Namespace), ""
	if isSystemUpgrade(job) {
		trusted, err := h.cluster.mayChangeNodes(ctx, call.UserInfo, "update")
		if takesSlot = takesSlot || trusted; err != nil {
			obstacle = fmt.Sprintf("could not tell whether this Job takes a slot: %v", err)
		}
	}
	if obstacle == "" {
		obstacle = h.wouldDeadlock(ctx, job)
	}
	if obstacle != "" {
		// It refuses the Job only if its rule refuses anything. A closed gate is said first.
		if verdict := h.preview(request); !verdict.Allowed {
			return answer(&verdict)
		} else if verdict.Action == gates.Enforce {
			return admission.Denied(obstacle)
		}
	}
	var holder slots.Holder
	if takesSlot {
		holder = slots.Job(job.UID)
	}
	verdict := h.admit(ctx, call, request, holder)
	return answer(&verdict)
}

func (h handlers) jobRequest(call admission.Request, job *batchv1.Job) gates.Request {
	target := jobMarks(job).target()
	node, found := h.Nodes.Node(target)
	if !found && target != "" {
		node = &gates.Node{Name: target, Missing: true}
	}
	request := requestOf(call, gates.OperationJob, node)
	request.Work, request.Delegates = workOf(job), []string{kube.AccountUser(job.Namespace, job.Spec.Template.Spec.ServiceAccountName)}
	return request
}

// workOf tells apart the Jobs that one controller creates for different ends.
func workOf(job *batchv1.Job) string {
	if plan := job.Labels[sucPlanLabel]; plan != "" {
		return "Plan " + job.Namespace + "/" + plan
	}
	if owner := metav1.GetControllerOf(job); owner != nil && owner.Kind == "CronJob" {
		return "CronJob " + job.Namespace + "/" + owner.Name
	}
	return ""
}
