package drain

import (
	"cmp"
	"context"
	"errors"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/nodegate/nodegate/internal/sleep"
)

var errWatchEnded = errors.New("the watch ended")

// watchCaches keeps the answer to each query that was ever asked up to date with a
// watch. So a drain wakes on exactly what its verdicts rest on, and judging
// again costs no request.
type watchCaches struct {
	client  kubernetes.Interface
	byQuery map[query]*watchCache
	changed sleep.Signal
}

func newWatchCaches(client kubernetes.Interface) *watchCaches {
	return &watchCaches{client: client, byQuery: map[query]*watchCache{}, changed: sleep.NewSignal()}
}

// read starts a watch cache if need be, which then lasts as long as ctx.
func (ms *watchCaches) read(ctx context.Context, q query, example runtime.Object, source *cache.ListWatch) ([]runtime.Object, error) {
	m := ms.byQuery[q]
	if m == nil {
		m = ms.start(ctx, example, source)
		ms.byQuery[q] = m
	}
	select {
	case <-m.filled:
	case <-m.ended:
	}
	select {
	case <-m.ended:
		delete(ms.byQuery, q)
		return nil, m.err
	default:
		return m.objects(), nil
	}
}

func (ms *watchCaches) start(ctx context.Context, example runtime.Object, source *cache.ListWatch) *watchCache {
	silent := klog.Logger{}
	ctx, stop := context.WithCancelCause(klog.NewContext(ctx, silent))
	m := &watchCache{
		Store:   cache.NewStore(cache.DeletionHandlingMetaNamespaceKeyFunc),
		changed: ms.changed, filled: make(chan struct{}), ended: make(chan struct{}),
	}
	// A reflector retries a refused connection for ever. The drain must hear of it.
	startWatch := source.WatchFuncWithContext
	source.WatchFuncWithContext = func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
		watcher, err := startWatch(ctx, opts)
		if _, answered := errors.AsType[*apierrors.StatusError](err); err != nil && !answered {
			stop(err)
		}
		return watcher, err
	}
	reflector := cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(source, ms.client), example, m,
		cache.ReflectorOptions{Logger: &silent})
	go func() {
		stop(cmp.Or(reflector.ListAndWatchWithContext(ctx), errWatchEnded))
		m.err = context.Cause(ctx)
		close(m.ended)
		m.changed.Send()
	}()
	return m
}

// watchCache is a reflector's store that signals each change.
type watchCache struct {
	cache.Store
	changed  sleep.Signal
	filled   chan struct{}
	fillOnce sync.Once
	ended    chan struct{}
	err      error // set before ended is closed
}

func (m *watchCache) Add(object any) error    { defer m.changed.Send(); return m.Store.Add(object) }
func (m *watchCache) Update(object any) error { defer m.changed.Send(); return m.Store.Update(object) }
func (m *watchCache) Delete(object any) error { defer m.changed.Send(); return m.Store.Delete(object) }

func (m *watchCache) Replace(objects []any, resourceVersion string) error {
	defer m.changed.Send()
	defer m.fillOnce.Do(func() { close(m.filled) })
	return m.Store.Replace(objects, resourceVersion)
}

func (m *watchCache) objects() []runtime.Object {
	var objects []runtime.Object
	for _, item := range m.List() {
		if typed, ok := item.(runtime.Object); ok {
			objects = append(objects, typed)
		}
	}
	return objects
}
