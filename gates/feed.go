package gates

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

type object interface {
	metav1.Object
	runtime.Object
}

// feed mirrors a set of objects, trimmed. Unlike an informer, it knows until
// when its watch was alive, and so how old its data is.
type feed[T object] struct {
	env    *environment
	dirty  signal
	what   string
	trim   func(T) T
	source func() *cache.ListWatch

	mu      sync.Mutex
	objects map[string]T // Nil until the first list.
	sorted  []T          // Nil after a change.
	version uint64
	// watching is set while a watch is open, and listing while that watch is
	// still sending the objects that exist.
	watching, listing bool
	liveAt            time.Time
	failure           string
}

// feedStatus tells how far a feed's data can be trusted.
type feedStatus struct {
	// at is when the data was last known to be current; zero if there is none.
	at time.Time
	// failure is set if the data is missing or stale because of an error.
	failure string
	version uint64
}

func (s feedStatus) orOlder(other feedStatus) feedStatus {
	if s.failure == "" && (other.failure != "" || other.at.Before(s.at)) {
		return other
	}
	return s
}

func newNodeFeed(env *environment, dirty signal) *feed[*corev1.Node] {
	return &feed[*corev1.Node]{env: env, dirty: dirty, what: "nodes", trim: trimNode,
		source: func() *cache.ListWatch { return listWatch(env.client.CoreV1().Nodes(), "") }}
}

func newPodFeed(env *environment, dirty signal, scope podScope) *feed[*corev1.Pod] {
	return &feed[*corev1.Pod]{env: env, dirty: dirty, what: "pods", trim: trimPod,
		source: func() *cache.ListWatch { return listWatch(env.client.CoreV1().Pods(scope.namespace), scope.selector) }}
}

func newDaemonSetFeed(env *environment, dirty signal, namespace string) *feed[*appsv1.DaemonSet] {
	return &feed[*appsv1.DaemonSet]{env: env, dirty: dirty, what: "DaemonSets", trim: trimDaemonSet,
		source: func() *cache.ListWatch { return listWatch(env.client.AppsV1().DaemonSets(namespace), "") }}
}

type typedClient[L runtime.Object] interface {
	List(ctx context.Context, options metav1.ListOptions) (L, error)
	Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
}

func listWatch[L runtime.Object](client typedClient[L], selector string) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = selector
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector
			return client.Watch(ctx, options)
		},
	}
}

func (f *feed[T]) run(ctx context.Context) {
	// Failures are reported as the gates' evidence; the reflector would print them too.
	quiet := logr.Discard()
	ctx = klog.NewContext(ctx, quiet)
	var example T
	reflector := cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(f.observed(f.source()), f.env.client), example, f,
		cache.ReflectorOptions{
			Name: f.what, Logger: &quiet,
			// The default waits up to a minute, which is as long as the data lasts.
			Backoff: &wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: 4 * time.Second},
		})
	reflector.RunWithContext(ctx)
}

// observed reports the failures of source, and the lives of its watches, to the feed.
func (f *feed[T]) observed(source *cache.ListWatch) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			ctx, cancel := context.WithTimeout(ctx, MaxAge)
			defer cancel()
			list, err := source.ListWithContext(ctx, options)
			if err != nil {
				f.failed(err)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			streamsList := options.SendInitialEvents != nil && *options.SendInitialEvents
			w, err := source.WatchWithContext(ctx, options)
			if err == nil {
				return f.track(w, streamsList), nil
			}
			// A server that refuses to stream the list is asked for a plain one next.
			if _, unreachable := errors.AsType[*url.Error](err); unreachable || !streamsList {
				f.failed(err)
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

func (f *feed[T]) track(w watch.Interface, streamsList bool) watch.Interface {
	opened := time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watching, f.listing = true, streamsList
	return trackedWatch{Interface: w, stopped: sync.OnceFunc(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if !f.listing && time.Since(opened) > shortWatch {
			f.liveAt, f.failure = f.env.Clock.Now(), ""
		}
		f.watching = false
	})}
}

func (f *feed[T]) failed(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failure = clip(fmt.Sprintf("cannot read %s: %v", f.what, plainCause(err)), maxEvidence)
	f.dirty.send()
}

// plainCause drops the URL and the local port from a network error, which would
// make its text differ from one attempt to the next.
func plainCause(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("no answer in time")
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("cannot resolve %s", lookup.Name)
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		return operation.Err
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	}
	return err
}

func (f *feed[T]) answered() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.objects != nil || f.failure != ""
}

func (f *feed[T]) get(key string) T {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.objects[key]
}

// list returns the objects in order. The caller must not change the slice.
func (f *feed[T]) list(now time.Time) ([]T, feedStatus) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sorted == nil {
		for _, key := range slices.Sorted(maps.Keys(f.objects)) {
			f.sorted = append(f.sorted, f.objects[key])
		}
	}
	status := feedStatus{at: f.liveAt, version: f.version}
	switch {
	case f.objects == nil:
		status.failure = f.failure
	case f.watching && !f.listing:
		status.at = now
	case now.Sub(f.liveAt) > MaxAge:
		status.failure = fmt.Sprintf("stale data, last read at %s; %s", stamp(f.liveAt), cmp.Or(f.failure, "the watch has ended"))
	}
	return f.sorted, status
}
