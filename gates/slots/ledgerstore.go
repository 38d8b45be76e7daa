package slots

import (
	"context"
	"encoding/json"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/nodegate/nodegate/internal/configmap"
	"github.com/nodegate/nodegate/internal/kube"
)

const (
	ledgerName = "nodegate-slots"
	ledgerKey  = "slots.json"
	// commitTimeout bounds one batch, with all its lost races.
	commitTimeout = 10 * time.Second
)

// ledgerStore keeps the ledger in one ConfigMap, by compare-and-swap.
//
// Changes that arrive while a write is in flight share the next one. So a burst
// of requests costs a few calls, and a replica never races itself.
type ledgerStore struct {
	ref     configmap.Ref
	changed func()

	mu         sync.Mutex
	latest     *ledgerVersion
	queue      []ledgerChange
	committing bool
}

// ledgerVersion is immutable.
type ledgerVersion struct {
	ledger    ledger
	configMap *corev1.ConfigMap
}

type ledgerChange struct {
	apply func(ledger)
	done  chan error
}

func newLedgerStore(ref configmap.Ref, changed func()) *ledgerStore {
	return &ledgerStore{ref: ref, changed: changed, latest: decodeLedger(&corev1.ConfigMap{})}
}

// decodeLedger starts afresh from a damaged document, since keeping it would
// stop all maintenance. Cordoned nodes count against budgets without a slot.
func decodeLedger(configMap *corev1.ConfigMap) *ledgerVersion {
	var stored ledger
	if err := configmap.DecodeJSON(configMap, ledgerKey, &stored); err != nil {
		klog.ErrorS(err, "Forgetting slots and refusals")
		stored = ledger{}
	}
	return &ledgerVersion{ledger: stored.clone(), configMap: configMap}
}

// cached is the newest ledger that this replica has seen. It must not be changed.
func (s *ledgerStore) cached() ledger { return s.version().ledger }

func (s *ledgerStore) version() *ledgerVersion {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

// watched takes in a version from the watch, which may trail our own calls.
func (s *ledgerStore) watched(configMap *corev1.ConfigMap) {
	if configMap.ResourceVersion == "" || kube.NewerVersion(configMap.ResourceVersion, s.version().configMap.ResourceVersion) {
		s.remember(nil, decodeLedger(configMap))
	}
}

// remember caches next unless something newer has come. The answer to a call
// made while before was cached is the truth even if its version is lower, as
// it is after a restore of etcd.
func (s *ledgerStore) remember(before, next *ledgerVersion) {
	s.mu.Lock()
	have, got := s.latest.configMap.ResourceVersion, next.configMap.ResourceVersion
	replace := got != have && (s.latest == before || got == "" || kube.NewerVersion(got, have))
	if replace {
		s.latest = next
	}
	s.mu.Unlock()
	if replace {
		s.changed()
	}
}

// update runs apply on the stored ledger and stores what it changed. Apply runs
// again after a lost race, and may still run after update has returned an error.
// If it is nil, update only brings in every write that was made before the call.
func (s *ledgerStore) update(ctx context.Context, apply func(ledger)) error {
	change := ledgerChange{apply: apply, done: make(chan error, 1)}
	s.mu.Lock()
	s.queue = append(s.queue, change)
	if !s.committing {
		s.committing = true
		go s.commitQueue(context.WithoutCancel(ctx))
	}
	s.mu.Unlock()

	select {
	case err := <-change.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *ledgerStore) commitQueue(ctx context.Context) {
	for {
		s.mu.Lock()
		batch := s.queue
		s.queue, s.committing = nil, len(batch) > 0
		s.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		err := s.commit(ctx, batch)
		for _, change := range batch {
			change.done <- err
		}
	}
}

// commit starts from the cache, which a write confirms at no extra cost. Only a
// batch that changes nothing, or one that loses a race, needs a read.
func (s *ledgerStore) commit(ctx context.Context, batch []ledgerChange) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	base, confirmed := s.version(), false
	for {
		next, changed := applyAll(base.ledger, batch)
		if !changed && confirmed {
			return nil
		}
		if changed {
			if err := s.write(ctx, base, next); !configmap.LostRace(err) {
				return err
			}
		}
		var err error
		if base, err = s.read(ctx); err != nil {
			return err
		}
		confirmed = true
	}
}

func applyAll(base ledger, batch []ledgerChange) (next ledger, changed bool) {
	for _, change := range batch {
		if change.apply == nil {
			continue
		}
		if !changed {
			next, changed = base.clone(), true
		}
		change.apply(next)
	}
	return next, changed && !reflect.DeepEqual(base, next)
}

func (s *ledgerStore) read(ctx context.Context) (*ledgerVersion, error) {
	before := s.version()
	configMap, err := s.ref.Get(ctx)
	if err != nil {
		return nil, err
	}
	if configMap.ResourceVersion == before.configMap.ResourceVersion {
		return before, nil
	}
	version := decodeLedger(configMap)
	s.remember(before, version)
	return version, nil
}

func (s *ledgerStore) write(ctx context.Context, base *ledgerVersion, next ledger) error {
	document, err := json.Marshal(next)
	if err != nil {
		return err
	}
	configMap := &corev1.ConfigMap{ObjectMeta: base.configMap.ObjectMeta}
	configmap.Set(configMap, ledgerKey, document)
	stored, err := s.ref.Write(ctx, configMap)
	if err != nil {
		return err
	}
	s.remember(base, &ledgerVersion{ledger: next, configMap: stored})
	return nil
}
