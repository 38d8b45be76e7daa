package webhook

import (
	"context"
	"fmt"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/kuredlock"
	"github.com/nodegate/nodegate/internal/words"
)

// cordon judges a write that cordons a node or gives it a drain taint. It goes
// by the node as it was: labels added in the same write choose no kinder rule.
func (h handlers) cordon(ctx context.Context, call admission.Request) admission.Response {
	node, err := decode[corev1.Node](call.OldObject)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	verdict := h.admit(ctx, call, requestOf(call, gates.OperationCordon, gates.NodeOf(node)), slots.Cordon(node))
	if isProbe(call) {
		return answer(&verdict).WithWarnings(v1alpha1.ProbeWarning)
	}
	return answer(&verdict)
}

func isProbe(call admission.Request) bool {
	if !isDryRun(call) {
		return false
	}
	node, err := decode[metav1.PartialObjectMetadata](call.Object)
	return err == nil && metav1.HasAnnotation(node.ObjectMeta, v1alpha1.ProbeAnnotation)
}

// lock judges the write with which kured takes its lock. Refused there, kured
// announces nothing, drains nothing and reboots nothing, and asks again later.
func (h handlers) lock(ctx context.Context, call admission.Request) admission.Response {
	old, err := decode[metav1.PartialObjectMetadata](call.OldObject)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	current, err := decode[metav1.PartialObjectMetadata](call.Object)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	taken, _ := kuredlock.Changes(kuredlock.Locks(old.Annotations), kuredlock.Locks(current.Annotations))
	response := admission.Allowed("")
	for _, lock := range taken {
		node, found := h.Nodes.Node(lock.Node)
		if !found {
			// People stop kured with a lock that names no node.
			continue
		}
		verdict := h.admit(ctx, call, requestOf(call, gates.OperationLock, node), slots.Lock(lock.Node, lock.Created, lock.Expiry()))
		if response = answer(&verdict); !response.Allowed {
			break
		}
	}
	return response
}

// refreshTimeout keeps a slow API server from holding up everybody's evictions.
const refreshTimeout = time.Second

// eviction stops a drain that goes on after its cordon was refused, as kubectl's
// does. It first reads the refusals that another replica gave a moment ago.
func (h handlers) eviction(ctx context.Context, call admission.Request) admission.Response {
	refreshCtx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	if err := h.Admitter.Refresh(refreshCtx); err != nil {
		log.FromContext(ctx).V(1).Info("Using the refusals in memory", "reason", err)
	}
	return h.podRemoval(ctx, call)
}

// podRemoval answers a pod's delete from memory, which keeps it cheap. Whatever it cannot find out, it allows.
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
