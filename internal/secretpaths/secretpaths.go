// Package secretpaths tells the API server from anybody else who reaches the webhook's port.
//
// The API server sends no credential to a webhook unless it is set up to. So each webhook's
// path holds a random secret, which the replicas write into the webhook configurations. A call
// that fails shows its URL to the client, so the secrets are renewed at each start and every hour.
package secretpaths

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	renewEvery   = time.Hour
	retryAfter   = time.Second
	writeTimeout = 10 * time.Second
	// watchLag is how long a call to an unknown path waits for our watch to catch up with the API server's.
	watchLag     = 2 * time.Second
	fieldManager = "nodegate-paths"
)

// Paths keeps the secret paths of the two webhook configurations of one name. It runs on every replica.
type Paths struct {
	client   kubernetes.Interface
	name     string
	accepted accepted
	changed  chan struct{}

	validating, mutating atomic.Pointer[configuration]
	// written is set once this replica has seen a secret in every path.
	written atomic.Bool
}

// configuration is what the two kinds have in common.
type configuration struct {
	metav1.ObjectMeta

	webhooks []webhook
}

type webhook struct{ name, path string }

// New returns Paths that accept nothing until they are started.
func New(client kubernetes.Interface, name string) *Paths {
	return &Paths{client: client, name: name, changed: make(chan struct{}, 1)}
}

// NeedLeaderElection is false because followers serve too.
func (*Paths) NeedLeaderElection() bool { return false }

// Ready is a readiness check.
func (p *Paths) Ready(*http.Request) error {
	if !p.written.Load() {
		return errors.New("the webhooks' paths have not been written yet")
	}
	return nil
}

// Owner refers to the MutatingWebhookConfiguration, if there is one.
func (p *Paths) Owner() (metav1.OwnerReference, bool) {
	c := p.mutating.Load()
	if c == nil {
		return metav1.OwnerReference{}, false
	}
	return metav1.OwnerReference{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "MutatingWebhookConfiguration", Name: c.Name, UID: c.UID}, true
}

// Guard passes a call of /HANDLER/SECRET on to next as /HANDLER, and tells any other caller nothing.
func (p *Paths) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		known := func(context.Context) (bool, error) { return p.accepted.has(r.URL.Path, time.Now()), nil }
		if !p.accepted.has(r.URL.Path, time.Now()) && (!hasSecret(r.URL.Path) || wait.PollUntilContextTimeout(r.Context(), watchLag/100, watchLag, false, known) != nil) {
			http.NotFound(w, r)
			return
		}
		inner := r.Clone(r.Context())
		inner.URL.Path = r.URL.Path[:strings.LastIndex(r.URL.Path, "/")]
		next.ServeHTTP(w, inner)
	})
}

// Start keeps the paths until ctx ends.
func (p *Paths) Start(ctx context.Context) error {
	if err := p.watch(ctx); err != nil {
		return err
	}
	var renewedAt time.Time
	for ctx.Err() == nil {
		due, pause := missing, time.Minute
		if renewedAt.IsZero() {
			due = all
		} else if time.Since(renewedAt) >= renewEvery {
			due = secret
		}
		switch err := p.write(ctx, due); {
		case err != nil:
			log.FromContext(ctx).Error(err, "Cannot write the webhooks' paths; trying again")
			pause = retryAfter
		case due != missing:
			renewedAt = time.Now()
			p.written.Store(true)
		}
		select {
		case <-ctx.Done():
		case <-p.changed:
		case <-time.After(pause):
		}
	}
	return nil
}

// watch returns once both configurations have been read. Selecting them by name lets RBAC grant nothing on their neighbours.
func (p *Paths) watch(ctx context.Context) error {
	api := informers.NewSharedInformerFactoryWithOptions(p.client, 0, informers.WithTweakListOptions(func(o *metav1.ListOptions) {
		o.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, p.name).String()
	})).Admissionregistration().V1()
	for latest, informer := range map[*atomic.Pointer[configuration]]cache.SharedIndexInformer{
		&p.validating: api.ValidatingWebhookConfigurations().Informer(),
		&p.mutating:   api.MutatingWebhookConfigurations().Informer(),
	} {
		saw := func(object any) {
			current := configurationOf(object)
			p.accepted.replace(latest.Swap(current), current, time.Now())
			select {
			case p.changed <- struct{}{}:
			default:
			}
		}
		registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: saw, UpdateFunc: func(_, object any) { saw(object) }, DeleteFunc: func(any) { saw(nil) },
		})
		if err != nil {
			return fmt.Errorf("watching the webhook configurations: %w", err)
		}
		go informer.RunWithContext(ctx)
		cache.WaitForCacheSync(ctx.Done(), registration.HasSynced)
	}
	return nil
}

func configurationOf(object any) *configuration {
	c := &configuration{}
	add := func(name string, config admissionv1.WebhookClientConfig) {
		if config.Service != nil {
			c.webhooks = append(c.webhooks, webhook{name, ptr.Deref(config.Service.Path, "")})
		}
	}
	switch object := object.(type) {
	case *admissionv1.ValidatingWebhookConfiguration:
		c.ObjectMeta = object.ObjectMeta
		for i := range object.Webhooks {
			add(object.Webhooks[i].Name, object.Webhooks[i].ClientConfig)
		}
	case *admissionv1.MutatingWebhookConfiguration:
		c.ObjectMeta = object.ObjectMeta
		for i := range object.Webhooks {
			add(object.Webhooks[i].Name, object.Webhooks[i].ClientConfig)
		}
	default:
		return nil
	}
	return c
}

// scope says which paths get a new secret. One that somebody else wrote is replaced only
// at a start, since it is the older chart's if a rollback is about to end this replica.
type scope int

const (
	missing scope = iota
	secret
	all
)

func (p *Paths) write(ctx context.Context, due scope) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	var errs []error
	for resource, c := range map[string]*configuration{"validatingwebhookconfigurations": p.validating.Load(), "mutatingwebhookconfigurations": p.mutating.Load()} {
		if patch := c.patch(due); patch != nil {
			errs = append(errs, p.client.AdmissionregistrationV1().RESTClient().Patch(types.StrategicMergePatchType).
				Resource(resource).Name(p.name).Param("fieldManager", fieldManager).Body(patch).Do(ctx).Error())
		}
	}
	return errors.Join(errs...)
}

// patch is nil if there is nothing to write. It names no version: any replica's secret will do,
// and the API server refuses to bring back a webhook that has gone, with only a path.
func (c *configuration) patch(due scope) []byte {
	if c == nil {
		return nil
	}
	var webhooks [][]byte
	for _, hook := range c.webhooks {
		if hook.path == "" || due == all || due == secret && hasSecret(hook.path) {
			webhooks = append(webhooks, fmt.Appendf(nil, `{"name":%q,"clientConfig":{"service":{"path":%q}}}`, hook.name, handlerOf(hook.name)+"/"+strings.ToLower(rand.Text())))
		}
	}
	if len(webhooks) == 0 {
		return nil
	}
	return fmt.Appendf(nil, `{"webhooks":[%s]}`, bytes.Join(webhooks, []byte(",")))
}

// handlerOf is /job for labelled.job.nodegate.dev.
func handlerOf(webhook string) string {
	name := strings.TrimSuffix(webhook, ".nodegate.dev")
	return "/" + name[strings.LastIndex(name, ".")+1:]
}
