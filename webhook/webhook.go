// Package webhook holds nodegate's admission handlers. A handler turns the
// API server's request into a [gates.Request], gives it to an [Admitter], and turns the verdict
// into an answer.
//
// The chart's match conditions decide which requests arrive here. The handlers
// judge what they are sent, and change nothing on a dry run.
package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
)

// defaultTimeout stands in when the API server does not say how long it waits.
const defaultTimeout = 5 * time.Second

// Admitter decides and stores. A [slots.Store] that watches is one.
type Admitter interface {
	Ready() error
	Admit(ctx context.Context, request gates.Request, holder slots.Holder) (slots.Decision, error)
	View(node *gates.Node) (*gates.Policy, *gates.Snapshot)
	Refresh(ctx context.Context) error
	RefusedCordons(user string) map[string]time.Time
	BeginDrain(ctx context.Context, request gates.Request) (isNew bool, err error)
	HasBegunDrain(user, node string) bool
}

// Nodes is a cache of the cluster's nodes. A [gates.Collector] is one.
type Nodes interface {
	Node(name string) (node *gates.Node, found bool)
	Nodes() []*corev1.Node
}

// Options are what the handlers rest on. The first three are required.
type Options struct {
	Admitter Admitter
	Nodes    Nodes
	Client   kubernetes.Interface
	// JobNamespaces are those whose upgrade Jobs take slots, whoever creates them.
	JobNamespaces []string
	// Configuration refers to the MutatingWebhookConfiguration, if it is known. Without it no Job is suspended.
	Configuration func() (metav1.OwnerReference, bool)
}

type handlers struct {
	Options
	cluster cluster
	// preview decides, and stores nothing.
	preview func(gates.Request) gates.Verdict
	slots   func() map[string]gates.Slot
}

// Routes returns the handlers. The path of each is the last part of its
// webhooks' names: /job serves labelled.job.nodegate.dev.
func Routes(opts Options) map[string]http.Handler {
	return newHandlers(opts, liveCluster{opts.Client}).routes()
}

func newHandlers(opts Options, cluster cluster) handlers {
	return handlers{
		Options: opts, cluster: cluster,
		preview: func(request gates.Request) gates.Verdict {
			policy, snapshot := opts.Admitter.View(request.Node)
			return gates.Decide(policy, snapshot, request, time.Now())
		},
		slots: func() map[string]gates.Slot {
			_, snapshot := opts.Admitter.View(nil)
			return snapshot.Slots
		},
	}
}

func (h handlers) routes() map[string]http.Handler {
	routes := map[string]http.Handler{
		"/pause":    h.whenReady(h.pause),
		"/author":   serve(stampAuthor),
		"/steer":    h.whenReady(h.steer),
		"/policy":   serve(validatePolicy),
		"/override": serve(h.override),
		"/request":  serve(h.stampRequest),
	}
	for path, judge := range h.judges() {
		routes[path] = h.whenReady(judge)
	}
	return routes
}

// judges are the handlers that can refuse maintenance.
func (h handlers) judges() map[string]admission.HandlerFunc {
	return map[string]admission.HandlerFunc{
		"/cordon": h.cordon, "/drain": h.drain, "/eviction": h.eviction, "/pod-delete": h.podDelete, "/lock": h.lock, "/job": h.job,
	}
}

// serve gives handler a deadline ahead of the API server's, so that a slow
// write ends in an answer of ours.
func serve(handler admission.HandlerFunc) http.Handler {
	// A recovered panic would be a denial, even where the chart says to fail open.
	hook := &admission.Webhook{Handler: handler, RecoverPanic: new(false)}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		timeout, err := time.ParseDuration(r.URL.Query().Get("timeout"))
		if err != nil {
			timeout = defaultTimeout
		}
		ctx, cancel := context.WithTimeout(r.Context(), timeout/4*3)
		defer cancel()
		hook.ServeHTTP(w, r.WithContext(ctx))
	})
}

// whenReady fails the call while there is nothing to judge by, which leaves the
// outcome to the webhook's failure policy.
func (h handlers) whenReady(handler admission.HandlerFunc) http.Handler {
	next := serve(handler)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := h.Admitter.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// admit stores nothing on a dry run.
func (h handlers) admit(ctx context.Context, call admission.Request, request gates.Request, holder slots.Holder) gates.Verdict {
	if isDryRun(call) {
		return h.preview(request)
	}
	decision, err := h.Admitter.Admit(ctx, request, holder)
	if err != nil {
		log.FromContext(ctx).Error(err, "Could not record a decision")
	}
	return decision.Verdict
}

func requestOf(call admission.Request, operation gates.Operation, node *gates.Node) gates.Request {
	return gates.Request{Operation: operation, User: call.UserInfo.Username, Groups: call.UserInfo.Groups, Node: node}
}

// answer turns a verdict into a response. A refusal is a 403, which kubectl and
// autoscalers take as final, where they would retry a 409 or a 429 at once.
func answer(verdict *gates.Verdict) admission.Response {
	response := admission.Allowed("")
	switch {
	case verdict.State == gates.Open:
		return response
	case !verdict.Allowed:
		response = admission.Denied(verdict.Message)
	case verdict.Action == gates.Warn:
		response = response.WithWarnings("nodegate: " + verdict.Message)
	}
	response.AuditAnnotations = map[string]string{"verdict": verdict.Message}
	return response
}

func decode[T any](raw runtime.RawExtension) (*T, error) {
	if len(raw.Raw) == 0 {
		return nil, errors.New("the request has no object")
	}
	object := new(T)
	if err := json.Unmarshal(raw.Raw, object); err != nil {
		return nil, fmt.Errorf("decoding the request's object: %w", err)
	}
	return object, nil
}

func isDryRun(call admission.Request) bool { return call.DryRun != nil && *call.DryRun }

// oneLine fits text for a warning, which may hold no line break.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
