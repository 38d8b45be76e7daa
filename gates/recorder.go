package gates

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

// HistoryStore keeps soak history where a restart, and other replicas, find it.
type HistoryStore interface {
	// Update reads the stored history, which is empty at first, and passes it to
	// change. Unless that returns nil, it stores the result, provided that nobody
	// has written in between; otherwise it starts again or returns an error.
	Update(ctx context.Context, change func(stored History) History) error
}

const (
	storeTimeout = 15 * time.Second
	// storePause is the least time between two writes, or two attempts.
	storePause = time.Second
)

// recorder keeps the history in step with the nodes, and the store with the history.
type recorder struct {
	store   HistoryStore
	dirty   signal
	unsaved signal

	mu sync.Mutex
	// history is nil until loaded. It is replaced, never changed.
	history      History
	loadError    string
	nodesVersion uint64
	observedAt   time.Time
}

func newRecorder(store HistoryStore, dirty signal) *recorder {
	r := &recorder{store: store, dirty: dirty, unsaved: make(signal, 1)}
	if store == nil {
		r.history = History{}
	}
	return r
}

func (r *recorder) answered() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.history != nil || r.loadError != ""
}

// observe notes what has changed. It returns the history, or why there is none.
func (r *recorder) observe(nodes []*corev1.Node, version uint64, now time.Time) (History, string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.history == nil {
		return nil, cmp.Or(r.loadError, "no history yet")
	}
	// Wall times are compared, to notice a clock that was set back.
	if version != r.nodesVersion || now.Round(0).Before(r.observedAt) {
		if next := r.history.observed(nodes, now); !next.equal(r.history) {
			r.history = next
			r.unsaved.send()
		}
	}
	r.nodesVersion, r.observedAt = version, now.Round(0)
	return r.history, ""
}

func (r *recorder) run(ctx context.Context, clock clock.PassiveClock) {
	if r.store == nil {
		return
	}
	for !r.load(ctx) && ctx.Err() == nil {
		pause(ctx, storePause)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.unsaved:
		}
		if err := r.save(ctx, clock.Now()); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot store the soak history; will try again")
			r.unsaved.send()
		}
		pause(ctx, storePause)
	}
}

func (r *recorder) load(ctx context.Context) (loaded bool) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	history := History{}
	err := r.store.Update(ctx, func(stored History) History {
		maps.Copy(history, stored)
		return nil
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.dirty.send()
	if err != nil {
		r.loadError = fmt.Sprintf("cannot read the history: %v", plainCause(err))
		return false
	}
	r.history = history
	return true
}

func (r *recorder) save(ctx context.Context, now time.Time) error {
	r.mu.Lock()
	loaded := r.history != nil
	r.mu.Unlock()
	if r.store == nil || !loaded {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	var merged History
	err := r.store.Update(ctx, func(stored History) History {
		r.mu.Lock()
		defer r.mu.Unlock()
		if merged = r.history.mergedInto(stored, now); merged.equal(stored) {
			return nil
		}
		return merged
	})
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history = r.history.agreeingWith(merged)
	r.dirty.send()
	return nil
}
