// Package webhookconfig writes the parts of the webhook configurations that the chart cannot:
// a secret path for each webhook, and the users whose pod deletes are sent to us.
//
// The API server sends no credential to a webhook unless it is set up to. So each webhook's path holds a
// random secret. A call that fails shows its URL to the client, so the secrets are renewed at each start and every hour.
package webhookconfig

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	admissioninformers "k8s.io/client-go/informers/admissionregistration/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/sleep"
)

const fieldManager = "nodegate-webhooks"

// Writer keeps the two webhook configurations of one name. It runs on every replica.
type Writer struct {
	client   kubernetes.Interface
	name     string
	accepted accepted
	changed  sleep.Signal

	validating, mutating atomic.Pointer[configuration]
	// written is set once this replica has given every path a secret.
	written atomic.Bool
	// deletes lets a burst of refusals share one write.
	deletes sync.Mutex
}

// configuration is what is kept of either kind.
type configuration struct {
	metav1.ObjectMeta

	webhooks []webhook
	// deleters is the expression that selects whose pod deletes we are sent, if guardsDeletes.
	deleters      string
	guardsDeletes bool
}

type webhook struct{ name, path string }

// New returns a Writer that accepts no call until it is started.
func New(client kubernetes.Interface, name string) *Writer {
	return &Writer{client: client, name: name, changed: sleep.NewSignal()}
}

// NeedLeaderElection is false because followers serve too.
func (*Writer) NeedLeaderElection() bool { return false }

// Owner refers to the MutatingWebhookConfiguration, if there is one.
func (w *Writer) Owner() (metav1.OwnerReference, bool) {
	c := w.mutating.Load()
	if c == nil {
		return metav1.OwnerReference{}, false
	}
	return metav1.OwnerReference{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "MutatingWebhookConfiguration", Name: c.Name, UID: c.UID}, true
}

// watch returns once both configurations have been read. Selecting them by name lets RBAC grant nothing on their neighbours.
func (w *Writer) watch(ctx context.Context) {
	named := func(o *metav1.ListOptions) {
		o.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, w.name).String()
	}
	validating := admissioninformers.NewFilteredValidatingWebhookConfigurationInformer(w.client, 0, nil, named)
	mutating := admissioninformers.NewFilteredMutatingWebhookConfigurationInformer(w.client, 0, nil, named)
	cache.WaitForCacheSync(ctx.Done(),
		kube.RunInformer(ctx, validating, nil, func(_, c *admissionv1.ValidatingWebhookConfiguration) { w.store(&w.validating, configurationOf(c)) }),
		kube.RunInformer(ctx, mutating, nil, func(_, c *admissionv1.MutatingWebhookConfiguration) { w.store(&w.mutating, configurationOf(c)) }))
}

func (w *Writer) store(latest *atomic.Pointer[configuration], current *configuration) {
	w.accepted.replace(latest.Swap(current), current, time.Now())
	w.changed.Send()
}

func configurationOf[T any](object *T) *configuration {
	if object == nil {
		return nil
	}
	c := &configuration{}
	add := func(name string, config admissionv1.WebhookClientConfig) {
		if config.Service != nil {
			c.webhooks = append(c.webhooks, webhook{name, ptr.Deref(config.Service.Path, "")})
		}
	}
	switch object := any(object).(type) {
	case *admissionv1.ValidatingWebhookConfiguration:
		c.ObjectMeta = object.ObjectMeta
		for i := range object.Webhooks {
			add(object.Webhooks[i].Name, object.Webhooks[i].ClientConfig)
		}
		c.deleters, c.guardsDeletes = deletersIn(object)
	case *admissionv1.MutatingWebhookConfiguration:
		c.ObjectMeta = object.ObjectMeta
		for i := range object.Webhooks {
			add(object.Webhooks[i].Name, object.Webhooks[i].ClientConfig)
		}
	}
	return c
}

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
