package history

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/nodegate/nodegate/internal/sleep"
	"github.com/nodegate/nodegate/internal/words"
)

// Store is gates.Store.
type Store interface {
	Update(ctx context.Context, change func(stored []byte) []byte) error
}

const (
	storeTimeout = 15 * time.Second
	// storePause is the least time between two writes, or two attempts.
	storePause = time.Second
	// storePauseForNode is added for each node, since each write holds them all.
	storePauseForNode = 2 * time.Millisecond
)

// Recorder keeps the history in step with the nodes, and the store with the history.
type Recorder struct {
	store   Store
	changed sleep.Signal
	unsaved sleep.Signal

	mu sync.Mutex
	// history is nil until loaded. It is replaced, never changed.
	history   History
	loadError string
	// seen are the nodes that history was made from.
	seen         []*corev1.Node
	nodesVersion uint64
	observedAt   time.Time
}

// NewRecorder returns a Recorder that sends changed when it learns something. The store may be nil.
func NewRecorder(store Store, changed sleep.Signal) *Recorder {
	r := &Recorder{store: store, changed: changed, unsaved: sleep.NewSignal()}
	if store == nil {
		r.history = History{}
	}
	return r
}

// Answered reports whether the store has been read, or has failed.
func (r *Recorder) Answered() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.history != nil || r.loadError != ""
}

// Observe notes what has changed. It returns the history, or why there is none.
func (r *Recorder) Observe(nodes []*corev1.Node, version uint64, now time.Time) (History, string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.history == nil {
		return nil, cmp.Or(r.loadError, "no history yet")
	}
	// Wall times are compared, to notice a clock that was set back.
	if now.Round(0).Before(r.observedAt) {
		r.seen = nil
	}
	if version != r.nodesVersion || r.seen == nil {
		if next, differs := r.history.afterChanges(r.seen, nodes, now); differs {
			r.history = next
			r.unsaved.Send()
		}
		r.seen = nodes
	}
	r.nodesVersion, r.observedAt = version, now.Round(0)
	return r.history, ""
}

// Run loads the history, and then stores each change, until the context ends.
func (r *Recorder) Run(ctx context.Context, clock clock.PassiveClock) {
	if r.store == nil {
		return
	}
	for !r.load(ctx) && ctx.Err() == nil {
		_ = sleep.For(ctx, storePause)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.unsaved:
		}
		if err := r.Save(ctx, clock.Now()); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot store the soak history; will try again")
			r.unsaved.Send()
		}
		r.mu.Lock()
		nodes := len(r.history)
		r.mu.Unlock()
		// A change that a restart loses is found again, and its soak then begins later.
		_ = sleep.For(ctx, storePause+time.Duration(nodes)*storePauseForNode)
	}
}

func (r *Recorder) load(ctx context.Context) (loaded bool) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	history := History{}
	err := r.update(ctx, func(stored History) History {
		maps.Copy(history, stored)
		return nil
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.changed.Send()
	if err != nil {
		r.loadError = fmt.Sprintf("cannot read the history: %v", words.PlainCause(err))
		return false
	}
	r.history = history
	return true
}

// Save merges the history into the stored one.
func (r *Recorder) Save(ctx context.Context, now time.Time) error {
	r.mu.Lock()
	loaded := r.history != nil
	r.mu.Unlock()
	if r.store == nil || !loaded {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	var merged History
	err := r.update(ctx, func(stored History) History {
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
	r.changed.Send()
	return nil
}

// update stores what change returns, unless that is nil.
func (r *Recorder) update(ctx context.Context, change func(stored History) History) error {
	return r.store.Update(ctx, func(data []byte) []byte {
		var stored History
		if err := json.Unmarshal(data, &stored); err != nil && len(data) > 0 {
			// Waiting would not mend it, and would hold every soak gate for ever.
			klog.FromContext(ctx).Error(err, "Starting the soak history afresh")
			stored = nil
		}
		changed := change(stored)
		if changed == nil {
			return nil
		}
		data, _ = json.Marshal(changed) //nolint:errchkjson // A history is plain data.
		return data
	})
}
