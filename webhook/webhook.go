// Package webhook holds nodegate's admission handlers, one in each file.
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
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/maintenance"
)

// defaultTimeout stands in when the API server does not say how long it waits.
const defaultTimeout = 5 * time.Second

// keeper is what the handlers need of a [maintenance.Keeper].
type keeper interface {
	Ready() error
	Policy() *gates.Policy
	Review(ctx context.Context, request maintenance.Request) gates.Verdict
	Refresh(ctx context.Context) error
	RefusedCordons(user string) map[string]time.Time
	Node(ctx context.Context, name string) *corev1.Node
	Nodes(ctx context.Context) []*corev1.Node
}

type handlers struct {
	keeper  keeper
	cluster cluster
	// configuration refers to our MutatingWebhookConfiguration, if it is known.
	configuration func() (metav1.OwnerReference, bool)
}

// Routes returns the gatekeeper's handlers. The path of each is the last part of its
// webhooks' names: /job serves labelled.job.nodegate.dev.
func Routes(keeper *maintenance.Keeper, client kubernetes.Interface, configuration func() (metav1.OwnerReference, bool)) map[string]http.Handler {
	return handlers{keeper: keeper, cluster: liveCluster{client}, configuration: configuration}.routes()
}

func (h handlers) routes() map[string]http.Handler {
	return map[string]http.Handler{
		"/cordon":     h.whenReady(h.cordon),
		"/eviction":   h.whenReady(h.eviction),
		"/pod-delete": h.whenReady(h.podRemoval),
		"/lock":       h.whenReady(h.lock),
		"/pause":      h.whenReady(h.pause),
		"/author":     serve(stampAuthor),
		"/job":        h.whenReady(h.job),
		"/steer":      h.whenReady(h.steer),
		"/policy":     serve(validatePolicy),
		"/override":   serve(h.override),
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
		if err := h.keeper.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	})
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

func isDryRun(request admission.Request) bool { return request.DryRun != nil && *request.DryRun }

// oneLine fits text for a warning, which may hold no line break.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
