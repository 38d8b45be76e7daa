// Package webhookconfig writes the parts of the webhook configurations that the chart cannot:
// a secret path for each webhook, and the users whose pod deletes are sent to us.
//
// The API server sends no credential to a webhook unless it is set up to. So each webhook's path holds a
// random secret. A call that fails shows its URL to the client, so the secrets are renewed at each start and every hour.
package webhookconfig

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	admissioninformers "k8s.io/client-go/informers/admissionregistration/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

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

	seenAt   time.Time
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
	c := &configuration{seenAt: time.Now()}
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
