package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/nodegate/nodegate/internal/sleep"
)

// callTimeout bounds one request, with the retries that client-go hides in it.
const callTimeout = 30 * time.Second

// forRead bounds a request, and keeps client-go from logging about it.
func forRead(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(klog.NewContext(ctx, klog.Logger{}), callTimeout)
}

// reader answers a drain's questions about the cluster: from watch caches if it has
// them, and otherwise live, asking each question once.
type reader struct {
	client  kubernetes.Interface
	answers map[query][]any
	// affinities holds the node affinity of PersistentVolumes, which needs no watch.
	affinities map[string]*corev1.NodeSelector

	// watchCaches, unless nil, keeps the answer to each query that was ever asked up to date.
	// So a drain wakes on exactly what its verdicts rest on, and evaluating again costs no request.
	watchCaches map[query]*watchCache
	changed     sleep.Signal // by any of the watch caches
}

type query struct {
	resource, namespace, labels, fields string
	limit                               int64 // for a live answer; a watch cache has all
}

func liveReader(client kubernetes.Interface) *reader {
	return &reader{client: client, answers: map[query][]any{}, affinities: map[string]*corev1.NodeSelector{}}
}

func (r *reader) node(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := named(ctx, r, r.client.CoreV1().Nodes(), "nodes", "", name)
	if err == nil && node == nil {
		err = apierrors.NewNotFound(corev1.Resource("nodes"), name)
	}
	return node, err
}

// nodes returns at least limit nodes if there are that many, and all for zero.
func (r *reader) nodes(ctx context.Context, limit int64) ([]*corev1.Node, error) {
	if r.watchCaches != nil {
		limit = 0
	}
	return list[corev1.Node](ctx, r, r.client.CoreV1().Nodes(), query{resource: "nodes", limit: limit})
}

func (r *reader) podsOn(ctx context.Context, node string) ([]*corev1.Pod, error) {
	q := query{resource: "pods", fields: fields.OneTermEqualSelector("spec.nodeName", node).String()}
	pods, err := list[corev1.Pod](ctx, r, r.client.CoreV1().Pods(""), q)
	// The fake clientset, which callers test with, ignores field selectors.
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node }), err
}

func (r *reader) podsSelected(ctx context.Context, namespace string, selector *metav1.LabelSelector) ([]*corev1.Pod, error) {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return nil, err
	}
	q := query{resource: "pods", namespace: namespace, labels: parsed.String()}
	pods, err := list[corev1.Pod](ctx, r, r.client.CoreV1().Pods(namespace), q)
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !matches(selector, pod.Labels) }), err
}

func (r *reader) pdbs(ctx context.Context, namespace string) ([]*policyv1.PodDisruptionBudget, error) {
	return list[policyv1.PodDisruptionBudget](ctx, r, r.client.PolicyV1().PodDisruptionBudgets(namespace),
		query{resource: "poddisruptionbudgets", namespace: namespace})
}

// typedClient is what the clientset offers for each resource.
type typedClient[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

type object[T any] interface {
	*T
	runtime.Object
	metav1.Object
}

type namedClient[P any, List runtime.Object] interface {
	typedClient[List]
	Get(context.Context, string, metav1.GetOptions) (P, error)
}

// named returns nil if there is no such object.
func named[T any, P object[T], List runtime.Object](ctx context.Context, r *reader, client namedClient[P, List],
	resource, namespace, name string,
) (P, error) {
	q := query{resource: resource, namespace: namespace, fields: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()}
	// A live list, even of one name, waits up to 100 ms for the API server's cache.
	if _, asked := r.answers[q]; !asked && r.watchCaches == nil {
		ctx, cancel := forRead(ctx)
		defer cancel()
		switch item, err := client.Get(ctx, name, metav1.GetOptions{}); {
		case err == nil:
			r.answers[q] = []any{item}
		case apierrors.IsNotFound(err):
			r.answers[q] = nil
		default:
			return nil, fmt.Errorf("reading %s: %w", q.resource, err)
		}
	}
	items, err := list[T, P](ctx, r, client, q)
	if i := slices.IndexFunc(items, func(item P) bool { return item.GetName() == name }); i >= 0 {
		return items[i], nil
	}
	return nil, err
}

// list returns shared objects in a slice of the caller's own, sorted by name.
func list[T any, P object[T], List runtime.Object](ctx context.Context, r *reader, client typedClient[List], q query) ([]P, error) {
	objects, err := r.answer(ctx, q, P(new(T)), &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			ctx, cancel := forRead(ctx)
			defer cancel()
			opts.LabelSelector, opts.FieldSelector = q.labels, q.fields
			return client.List(ctx, opts)
		},
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			opts.LabelSelector, opts.FieldSelector = q.labels, q.fields
			return client.Watch(ctx, opts)
		},
	})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", q.resource, err)
	}
	items := make([]P, 0, len(objects))
	for _, item := range objects {
		if typed, ok := item.(P); ok {
			items = append(items, typed)
		}
	}
	slices.SortFunc(items, func(a, b P) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return items, nil
}

func (r *reader) answer(ctx context.Context, q query, example runtime.Object, source *cache.ListWatch) ([]any, error) {
	if r.watchCaches != nil {
		return r.watched(ctx, q, example, source)
	}
	if objects, asked := r.answers[q]; asked {
		return objects, nil
	}
	page, err := source.ListWithContext(ctx, metav1.ListOptions{Limit: q.limit})
	if err != nil {
		return nil, err
	}
	var objects []any
	err = meta.EachListItem(page, func(item runtime.Object) error {
		objects = append(objects, item)
		return nil
	})
	if err == nil {
		r.answers[q] = objects
	}
	return objects, err
}

// watched reads from a watch cache. It starts one if need be, which then lasts as long as ctx.
func (r *reader) watched(ctx context.Context, q query, example runtime.Object, source *cache.ListWatch) ([]any, error) {
	c := r.watchCaches[q]
	if c == nil {
		c = r.startWatchCache(ctx, example, source)
		r.watchCaches[q] = c
	}
	select {
	case <-c.filled:
	case <-c.ended:
	}
	select {
	case <-c.ended:
		delete(r.watchCaches, q)
		return nil, c.err
	default:
		return c.List(), nil
	}
}

func (r *reader) startWatchCache(ctx context.Context, example runtime.Object, source *cache.ListWatch) *watchCache {
	silent := klog.Logger{}
	ctx, stop := context.WithCancelCause(klog.NewContext(ctx, silent))
	c := &watchCache{
		Store:   cache.NewStore(cache.DeletionHandlingMetaNamespaceKeyFunc),
		changed: r.changed, filled: make(chan struct{}), ended: make(chan struct{}),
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
	reflector := cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(source, r.client), example, c,
		cache.ReflectorOptions{Logger: &silent})
	go func() {
		stop(cmp.Or(reflector.ListAndWatchWithContext(ctx), errors.New("the watch ended")))
		c.err = context.Cause(ctx)
		close(c.ended)
		c.changed.Send()
	}()
	return c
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

func (c *watchCache) Add(object any) error    { defer c.changed.Send(); return c.Store.Add(object) }
func (c *watchCache) Update(object any) error { defer c.changed.Send(); return c.Store.Update(object) }
func (c *watchCache) Delete(object any) error { defer c.changed.Send(); return c.Store.Delete(object) }

func (c *watchCache) Replace(objects []any, resourceVersion string) error {
	defer c.changed.Send()
	defer c.fillOnce.Do(func() { close(c.filled) })
	return c.Store.Replace(objects, resourceVersion)
}
