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
)

var errWatchEnded = errors.New("the watch ended")

// mirrors keeps the answer to each query that was ever asked up to date with a
// watch. So a drain wakes on exactly what its verdicts rest on, and judging
// again costs no request.
type mirrors struct {
	client  kubernetes.Interface
	byQuery map[query]*mirror
	changed chan struct{}
}

func newMirrors(client kubernetes.Interface) *mirrors {
	return &mirrors{client: client, byQuery: map[query]*mirror{}, changed: make(chan struct{}, 1)}
}

// read starts a mirror if need be, which then lasts as long as ctx.
func (ms *mirrors) read(ctx context.Context, q query, example runtime.Object, source *cache.ListWatch) ([]runtime.Object, error) {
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

func (ms *mirrors) start(ctx context.Context, example runtime.Object, source *cache.ListWatch) *mirror {
	silent := klog.Logger{}
	ctx, stop := context.WithCancelCause(klog.NewContext(ctx, silent))
	m := &mirror{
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
		m.signal()
	}()
	return m
}

// mirror is a reflector's store that signals each change.
type mirror struct {
	cache.Store
	changed  chan<- struct{}
	filled   chan struct{}
	fillOnce sync.Once
	ended    chan struct{}
	err      error // set before ended is closed
}

func (m *mirror) Add(object any) error    { defer m.signal(); return m.Store.Add(object) }
func (m *mirror) Update(object any) error { defer m.signal(); return m.Store.Update(object) }
func (m *mirror) Delete(object any) error { defer m.signal(); return m.Store.Delete(object) }

func (m *mirror) Replace(objects []any, resourceVersion string) error {
	defer m.signal()
	defer m.fillOnce.Do(func() { close(m.filled) })
	return m.Store.Replace(objects, resourceVersion)
}

func (m *mirror) signal() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

func (m *mirror) objects() []runtime.Object {
	var objects []runtime.Object
	for _, item := range m.List() {
		if typed, ok := item.(runtime.Object); ok {
			objects = append(objects, typed)
		}
	}
	return objects
}
