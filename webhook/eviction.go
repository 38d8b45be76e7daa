package webhook

import (
	"context"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/internal/maintenance"
)

// refreshTimeout keeps a slow API server from holding up everybody's evictions.
const refreshTimeout = time.Second

// eviction stops a drain that goes on after its cordon was refused, as kubectl's
// does. It first reads the refusals that another replica gave a moment ago.
func (h handlers) eviction(ctx context.Context, request admission.Request) admission.Response {
	refreshCtx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	if err := h.keeper.Refresh(refreshCtx); err != nil {
		log.FromContext(ctx).V(1).Info("Using the refusals in memory", "reason", err)
	}
	return h.podRemoval(ctx, request)
}

// podRemoval answers a pod's delete from memory, which keeps it cheap. Whatever it cannot find out, it allows.
func (h handlers) podRemoval(ctx context.Context, request admission.Request) admission.Response {
	refused := h.keeper.RefusedCordons(request.UserInfo.Username)
	if len(refused) == 0 {
		return admission.Allowed("")
	}
	pod, err := h.podOf(ctx, request)
	if err != nil {
		return admission.Allowed("")
	}
	at, wasRefused := refused[pod.Spec.NodeName]
	if !wasRefused {
		return admission.Allowed("")
	}
	return admission.Denied(fmt.Sprintf("your cordon of %s was refused at %s, so its pods stay. %s",
		pod.Spec.NodeName, at.UTC().Format(time.RFC3339), h.outlook(ctx, request, pod.Spec.NodeName)))
}

// podOf reads the pod of an eviction, which does not name its node.
func (h handlers) podOf(ctx context.Context, request admission.Request) (*corev1.Pod, error) {
	if request.Operation == admissionv1.Delete {
		return decode[corev1.Pod](request.OldObject)
	}
	return h.cluster.pod(ctx, request.Namespace, request.Name)
}

// outlook says what would happen to the user's cordon now.
func (h handlers) outlook(ctx context.Context, request admission.Request, name string) string {
	if node := h.keeper.Node(ctx, name); node != nil {
		verdict := h.keeper.Review(ctx, maintenance.Request{User: request.UserInfo, Node: node, DryRun: true})
		if !verdict.Allowed {
			return verdict.Message
		}
	}
	return "A cordon would pass now: drain it again."
}
