package webhookconfig

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	deleteWebhook   = "pod-delete.nodegate.dev"
	deleteCondition = "was-refused-a-cordon"
	// mostDeleters bounds the condition. Past it everybody's deletes are sent.
	mostDeleters = 100
)

// Refusals tells which users have a cordon refused.
type Refusals interface {
	// RefusedUsers is sorted. It may trail other replicas, unless Refresh has just been called.
	RefusedUsers() []string
	Refresh(ctx context.Context) error
}

// GuardDeletes has the API server send us the pod deletes of the refused users, and of nobody
// else, whose deletes then neither wait for us nor cost a call. It reports whether that is new.
func (w *Writer) GuardDeletes(ctx context.Context, refusals Refusals) (changed bool, err error) {
	if c := w.validating.Load(); c == nil || !c.guardsDeletes || c.deleters == deletersOf(refusals.RefusedUsers()) {
		return false, nil
	}
	w.deletes.Lock()
	defer w.deletes.Unlock()
	api := w.client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		// The refusals are read after the version, so no write drops a user that an earlier one added.
		current, err := api.Get(ctx, w.name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if err := refusals.Refresh(ctx); err != nil {
			return err
		}
		wanted := deletersOf(refusals.RefusedUsers())
		if deleters, guards := deletersIn(current); !guards || deleters == wanted {
			return nil
		}
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"webhooks":[{"name":%q,"matchConditions":[{"name":%q,"expression":%q}]}]}`,
			current.ResourceVersion, deleteWebhook, deleteCondition, wanted)
		_, err = api.Patch(ctx, w.name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		return err
	})
	if client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("listing whose pod deletes to guard: %w", err)
	}
	return true, nil
}

// deletersOf is a CEL expression in printable ASCII. Go's escapes are CEL's too.
func deletersOf(users []string) string {
	if len(users) > mostDeleters {
		return "true"
	}
	quoted := make([]string, len(users))
	for i, user := range users {
		quoted[i] = strconv.QuoteToASCII(user)
	}
	return "request.userInfo.username in [" + strings.Join(quoted, ", ") + "]"
}

func deletersIn(c *admissionv1.ValidatingWebhookConfiguration) (expression string, guards bool) {
	i := slices.IndexFunc(c.Webhooks, func(hook admissionv1.ValidatingWebhook) bool { return hook.Name == deleteWebhook })
	if i < 0 {
		return "", false
	}
	for _, condition := range c.Webhooks[i].MatchConditions {
		if condition.Name == deleteCondition {
			return condition.Expression, true
		}
	}
	return "", true
}
