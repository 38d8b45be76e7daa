package webhookconfig

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodegate/nodegate/internal/sleep"
)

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
		if !w.accepts(r.Context(), r.URL.Path) {
			http.NotFound(rw, r)
			return
		}
		inner := r.Clone(r.Context())
		inner.URL.Path = r.URL.Path[:strings.LastIndex(r.URL.Path, "/")]
		next.ServeHTTP(rw, inner)
	})
}

// accepts waits a little for a path that another replica may just have written.
func (w *Writer) accepts(ctx context.Context, path string) bool {
	if w.accepted.has(path, time.Now()) {
		return true
	}
	known := func(context.Context) (bool, error) { return w.accepted.has(path, time.Now()), nil }
	return hasSecret(path) && wait.PollUntilContextTimeout(ctx, watchLag/100, watchLag, false, known) == nil
}

// Start keeps the paths until ctx ends.
func (w *Writer) Start(ctx context.Context) error {
	w.watch(ctx)
	var renewedAt time.Time
	for ctx.Err() == nil {
		due, pause, wake := missing, quiet, w.changed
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
		patch := c.patch(due)
		if patch == nil {
			patch = c.rereadPatch(time.Now())
		}
		if patch != nil {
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

// overlap is how long the API servers get to notice that a path has been replaced.
const overlap = 30 * time.Second

var secretPath = regexp.MustCompile(`^/[a-z-]+/[a-z2-7]{26,}$`)

func hasSecret(path string) bool { return secretPath.MatchString(path) }

// accepted holds the paths that the API server may call, as hashes, so that no comparison's time tells of one.
type accepted struct {
	mu sync.RWMutex
	// until is zero for a path that is in use.
	until map[[sha256.Size]byte]time.Time
}

func (a *accepted) has(path string, now time.Time) bool {
	a.mu.RLock()
	defer a.mu.RUnlock()
	until, known := a.until[sha256.Sum256([]byte(path))]
	return known && (until.IsZero() || now.Before(until))
}

// replace takes in a change of a configuration. Either may be nil.
func (a *accepted) replace(old, current *configuration, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.until == nil {
		a.until = map[[sha256.Size]byte]time.Time{}
	}
	maps.DeleteFunc(a.until, func(_ [sha256.Size]byte, until time.Time) bool { return !until.IsZero() && now.After(until) })
	a.set(old, now.Add(overlap))
	a.set(current, time.Time{})
}

func (a *accepted) set(c *configuration, until time.Time) {
	if c == nil {
		return
	}
	for _, hook := range c.webhooks {
		if hasSecret(hook.path) {
			a.until[sha256.Sum256([]byte(hook.path))] = until
		}
	}
}
