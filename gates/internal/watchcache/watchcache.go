// Package watchcache holds a trimmed copy of a set of objects. Unlike an informer, a
// [Cache] knows until when its watch was alive, and so how old its data is. A gate
// needs that to tell a quiet cluster from one that it has lost sight of.
package watchcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/nodegate/nodegate/internal/sleep"
	"github.com/nodegate/nodegate/internal/words"
)

type object interface {
	metav1.Object
	runtime.Object
}

// Options are a Cache's surroundings.
type Options struct {
	Client kubernetes.Interface
	Clock  clock.PassiveClock
	// MaxAge is how long data stays usable once its watch has ended.
	MaxAge time.Duration
	// Changed is sent when an object, or what is known of their age, changes.
	Changed sleep.Signal
}

// Cache is safe for concurrent use. The objects that it returns must not be changed.
type Cache[T object] struct {
	Options
	what string
	// trim is false of an item of another type.
	trim   func(item any) (T, bool)
	source *cache.ListWatch

	// events keeps the handlers' calls in order. Objects changes only under both locks.
	events   sync.Mutex
	handlers []func(old, current T)

	mu      sync.Mutex
	objects map[string]T // Nil until the first list.
	// keys are those of objects, in order. Sorted is what List returned last, and replaced the keys whose objects are newer.
	keys, replaced []string
	sorted         []T
	version        uint64
	// watching is set while a watch is open, and listing while that watch is
	// still sending the objects that exist.
	watching, listing bool
	liveAt, listedAt  time.Time
	failure           string
}

// Status tells how far a Cache's data can be trusted.
type Status struct {
	// At is when the data was last known to be current; zero if there is none.
	At time.Time
	// ListedAt is when the objects were last read afresh. Changes before that may have been missed.
	ListedAt time.Time
	// Failure is set if the data is missing or stale because of an error.
	Failure string
	// Version counts the changes.
	Version uint64
}

// Worse returns the status that can be trusted less.
func (s Status) Worse(other Status) Status {
	if s.Failure == "" && (other.Failure != "" || other.At.Before(s.At)) {
		return other
	}
	return s
}

type typedClient[L runtime.Object] interface {
	List(ctx context.Context, options metav1.ListOptions) (L, error)
	Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
}

// Selector picks objects by labels and fields, as the API spells them.
type Selector struct{ Labels, Fields string }

// Named picks one object, which lets RBAC grant it by name.
func Named(name string) Selector { return Selector{Fields: "metadata.name=" + name} }

// New returns a cache of the client's objects that match a selector. Errors call them what.
func New[Full, T object, L runtime.Object](options Options, what string, client typedClient[L], selector Selector, trim func(Full) T) *Cache[T] {
	trimAny := func(item any) (kept T, isFull bool) {
		if full, isFull := item.(Full); isFull {
			return trim(full), true
		}
		return kept, false
	}
	return &Cache[T]{Options: options, what: what, trim: trimAny, source: &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector, options.FieldSelector = selector.Labels, selector.Fields
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector, options.FieldSelector = selector.Labels, selector.Fields
			return client.Watch(ctx, options)
		},
	}}
}

// Run keeps the cache up to date until the context ends.
func (c *Cache[T]) Run(ctx context.Context) {
	// Failures are reported as the gates' evidence; the reflector would print them too.
	quiet := logr.Discard()
	ctx = klog.NewContext(ctx, quiet)
	reflector := cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(c.observed(c.source), c.Client), nil, c,
		cache.ReflectorOptions{
			Name: c.what, Logger: &quiet,
			// The default waits up to a minute, which is as long as the data lasts.
			Backoff: &wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: 4 * time.Second},
		})
	reflector.RunWithContext(ctx)
}

// observed reports the failures of source, and the lives of its watches, to the cache.
func (c *Cache[T]) observed(source *cache.ListWatch) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			ctx, cancel := context.WithTimeout(ctx, c.MaxAge)
			defer cancel()
			list, err := source.ListWithContext(ctx, options)
			if err != nil {
				c.failed(err)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			streamsList := options.SendInitialEvents != nil && *options.SendInitialEvents
			w, err := source.WatchWithContext(ctx, options)
			if err == nil {
				return c.track(w, streamsList), nil
			}
			// A server that refuses to stream the list is asked for a plain one next.
			if _, unreachable := errors.AsType[*url.Error](err); unreachable || !streamsList {
				c.failed(err)
			}
			return nil, err
		},
	}
}

type trackedWatch struct {
	watch.Interface
	stopped func()
}

func (w trackedWatch) Stop() {
	w.Interface.Stop()
	w.stopped()
}

// shortWatch is the life below which a watch proves nothing: client-go turns
// some connection errors into a watch that ends at once.
const shortWatch = time.Second

func (c *Cache[T]) track(w watch.Interface, streamsList bool) watch.Interface {
	opened := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watching, c.listing = true, streamsList
	return trackedWatch{Interface: w, stopped: sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if !c.listing && time.Since(opened) > shortWatch {
			c.liveAt, c.failure = c.Clock.Now(), ""
		}
		c.watching = false
	})}
}

func (c *Cache[T]) failed(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failure = fmt.Sprintf("cannot read %s: %v", c.what, words.PlainCause(err))
	c.Changed.Send()
}

// Answered reports whether there has been data or an error yet.
func (c *Cache[T]) Answered() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.objects != nil || c.failure != ""
}

// Get returns nil for a key that it lacks.
func (c *Cache[T]) Get(key string) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.objects[key]
}

// List returns the objects in order. The caller must not change the slice.
func (c *Cache[T]) List(now time.Time) ([]T, Status) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sort()
	status := Status{At: c.liveAt, ListedAt: c.listedAt, Version: c.version}
	switch {
	case c.objects == nil:
		status.Failure = c.failure
	case c.watching && !c.listing:
		status.At = now
	case now.Sub(c.liveAt) > c.MaxAge:
		status.Failure = fmt.Sprintf("stale data, last read at %s; %s", words.Time(c.liveAt), cmp.Or(c.failure, "the watch has ended"))
	}
	return c.sorted, status
}

// sort makes a new slice, since callers may still read the last. Most changes leave the order as it is.
func (c *Cache[T]) sort() {
	if c.keys == nil {
		c.keys, c.sorted = slices.Sorted(maps.Keys(c.objects)), nil
		for _, key := range c.keys {
			c.sorted = append(c.sorted, c.objects[key])
		}
	} else if len(c.replaced) > 0 {
		c.sorted = slices.Clone(c.sorted)
		for _, key := range c.replaced {
			i, _ := slices.BinarySearch(c.keys, key)
			c.sorted[i] = c.objects[key]
		}
	}
	c.replaced = nil
}

// These methods make a Cache the store of a reflector.

// trimmed marks an object that has been through trim, which must not run twice.
type trimmed[T object] struct {
	object
	value T
}

// Transformer trims objects as a streamed list arrives, so that the whole of it
// is never in memory.
func (c *Cache[T]) Transformer() cache.TransformFunc {
	return func(item any) (any, error) { return c.accept(item) }
}

func (c *Cache[T]) accept(item any) (trimmed[T], error) {
	if item, isTrimmed := item.(trimmed[T]); isTrimmed {
		return item, nil
	}
	if value, ok := c.trim(item); ok {
		return trimmed[T]{object: value, value: value}, nil
	}
	return trimmed[T]{}, fmt.Errorf("got a %T among %s", item, c.what)
}

func (t trimmed[T]) key() string { return cache.MetaObjectToName(t.value).String() }

// Subscribe calls handler with each object now, and with each version from now on. Nil stands for "did not exist".
func (c *Cache[T]) Subscribe(handler func(old, current T)) {
	c.events.Lock()
	defer c.events.Unlock()
	var none T
	for _, current := range c.objects {
		handler(none, current)
	}
	c.handlers = append(c.handlers, handler)
}

func (c *Cache[T]) tell(old, current T) {
	for _, handler := range c.handlers {
		handler(old, current)
	}
}

// Add is the reflector's.
func (c *Cache[T]) Add(item any) error { return c.Update(item) }

// Update takes a new resource version alone, as a heartbeat leaves, for no change.
func (c *Cache[T]) Update(item any) error {
	t, err := c.accept(item)
	if err != nil {
		return err
	}
	c.events.Lock()
	defer c.events.Unlock()
	old, existed := c.objects[t.key()]
	same := existed && differsOnlyInVersion(old, t.value)
	c.tell(old, t.value)
	c.change(!same, func() {
		c.objects[t.key()], c.replaced = t.value, append(c.replaced, t.key())
		if !existed || len(c.replaced) > len(c.keys) {
			c.keys, c.replaced = nil, nil
		}
	})
	return nil
}

// differsOnlyInVersion writes to fresh, which nobody else has seen yet.
func differsOnlyInVersion[T object](old, fresh T) bool {
	defer fresh.SetResourceVersion(fresh.GetResourceVersion())
	fresh.SetResourceVersion(old.GetResourceVersion())
	return reflect.DeepEqual(old, fresh)
}

// Delete is the reflector's.
func (c *Cache[T]) Delete(item any) error {
	t, err := c.accept(item)
	if err != nil {
		return err
	}
	c.events.Lock()
	defer c.events.Unlock()
	if old, existed := c.objects[t.key()]; existed {
		var none T
		c.tell(old, none)
		c.change(true, func() {
			delete(c.objects, t.key())
			c.keys = nil
		})
	}
	return nil
}

// Replace is the reflector's.
func (c *Cache[T]) Replace(items []any, _ string) error {
	objects := make(map[string]T, len(items))
	for _, item := range items {
		t, err := c.accept(item)
		if err != nil {
			return err
		}
		objects[t.key()] = t.value
	}
	c.events.Lock()
	defer c.events.Unlock()
	for key := range sets.KeySet(c.objects).Union(sets.KeySet(objects)) {
		c.tell(c.objects[key], objects[key])
	}
	c.change(true, func() {
		c.objects, c.keys, c.listing, c.failure = objects, nil, false, ""
		c.liveAt, c.listedAt = c.Clock.Now(), c.Clock.Now()
	})
	return nil
}

// Resync is the reflector's.
func (c *Cache[T]) Resync() error { return nil }

func (c *Cache[T]) change(matters bool, write func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	write()
	if matters {
		c.version++
		c.Changed.Send()
	}
}
