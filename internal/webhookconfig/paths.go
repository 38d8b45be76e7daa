package webhookconfig

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodegate/nodegate/internal/sleep"
)

// The API server sends no credential to a webhook unless it is set up to. So each webhook's path holds a
// random secret. A call that fails shows its URL to the client, so the secrets are renewed at each start and every hour.

const (
	renewEvery   = time.Hour
	retryAfter   = time.Second
	writeTimeout = 10 * time.Second
	// watchLag is how long a call to an unknown path waits for our watch to catch up with the API server's.
	watchLag = 2 * time.Second
)

// Ready is a readiness check.
func (w *Writer) Ready(*http.Request) error {
	if !w.written.Load() {
		return errors.New("the webhooks' paths have not been written yet")
	}
	return nil
}

// Guard passes a call of /HANDLER/SECRET on to next as /HANDLER, and tells any other caller nothing.
func (w *Writer) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		known := func(context.Context) (bool, error) { return w.accepted.has(r.URL.Path, time.Now()), nil }
		if !w.accepted.has(r.URL.Path, time.Now()) && (!hasSecret(r.URL.Path) || wait.PollUntilContextTimeout(r.Context(), watchLag/100, watchLag, false, known) != nil) {
			http.NotFound(rw, r)
			return
		}
		inner := r.Clone(r.Context())
		inner.URL.Path = r.URL.Path[:strings.LastIndex(r.URL.Path, "/")]
		next.ServeHTTP(rw, inner)
	})
}

// Start keeps the paths until ctx ends.
func (w *Writer) Start(ctx context.Context) error {
	if err := w.watch(ctx); err != nil {
		return err
	}
	var renewedAt time.Time
	for ctx.Err() == nil {
		due, pause, wake := missing, time.Minute, w.changed
		if renewedAt.IsZero() {
			due = all
		} else if time.Since(renewedAt) >= renewEvery {
			due = secret
		}
		switch err := w.write(ctx, due); {
		case err != nil:
			log.FromContext(ctx).Error(err, "Cannot write the webhooks' paths; trying again")
			// A write of the other configuration that did succeed must not cut the pause short.
			pause, wake = retryAfter, nil
		case due != missing:
			renewedAt = time.Now()
			w.written.Store(true)
		}
		_ = sleep.Until(ctx, wake, pause)
	}
	return nil
}

// scope says which paths get a new secret. One that somebody else wrote is replaced only
// at a start, since it is the older chart's if a rollback is about to end this replica.
type scope int

const (
	missing scope = iota
	secret
	all
)

func (w *Writer) write(ctx context.Context, due scope) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	var errs []error
	for resource, c := range map[string]*configuration{"validatingwebhookconfigurations": w.validating.Load(), "mutatingwebhookconfigurations": w.mutating.Load()} {
		if patch := c.patch(due); patch != nil {
			errs = append(errs, w.client.AdmissionregistrationV1().RESTClient().Patch(types.StrategicMergePatchType).
				Resource(resource).Name(w.name).Param("fieldManager", fieldManager).Body(patch).Do(ctx).Error())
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
