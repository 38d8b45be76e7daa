package webhook

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/gates"
)

// system-upgrade-controller creates each Job with a parallelism of 0, lists its node in the
// Plan's status.applying, and then raises the parallelism. Only that start is judged.

const configurationKind = "MutatingWebhookConfiguration"

// pause suspends such a Job, or its deadline would run while its start is refused and
// later cut the upgrade short. Our configuration owns it until it starts, so that it
// does not stay suspended when nodegate has gone.
func (h handlers) pause(ctx context.Context, call admission.Request) admission.Response {
	return mutate(call, func(job *batchv1.Job) error {
		if call.Operation == admissionv1.Update {
			job.Spec.Suspend = new(false)
			job.OwnerReferences = slices.DeleteFunc(job.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == configurationKind })
			return nil
		}
		if h.Configuration == nil {
			return nil
		}
		owner, known := h.Configuration()
		if !known || h.preview(h.jobRequest(call, job)).Action != gates.Enforce {
			return nil
		}
		if waiting := h.aheadOf(ctx, call, job); waiting != "" {
			return fmt.Errorf("the Job of %s has yet to start, and until it does this one would only be deleted again", waiting)
		}
		job.Spec.Suspend = new(true)
		job.OwnerReferences = append(job.OwnerReferences, owner)
		return nil
	})
}

// aheadOf names a node of the same Plan whose start the gates refuse. While one is refused the
// controller stores no status, so it would create and delete the next node's Job without pause.
func (h handlers) aheadOf(ctx context.Context, call admission.Request, job *batchv1.Job) string {
	name := job.Labels[sucPlanLabel]
	if name == "" {
		return ""
	}
	own, _ := h.cluster.plan(ctx, job.Namespace, name) // What cannot be read holds nothing back.
	if own == nil || len(own.Status.Applying) == 0 {
		return ""
	}
	siblings, _ := h.cluster.jobsOfPlan(ctx, job.Namespace, name)
	for i := range siblings {
		sibling := &siblings[i]
		if node, found := h.Nodes.Node(sibling.Labels[sucNodeLabel]); found && own.willStart(sibling, node) && !h.mayStart(ctx, call, sibling) {
			return sibling.Labels[sucNodeLabel]
		}
	}
	return ""
}

func (h handlers) mayStart(ctx context.Context, call admission.Request, job *batchv1.Job) bool {
	return h.preview(h.jobRequest(call, job)).Allowed && h.wouldDeadlock(ctx, job) == ""
}
