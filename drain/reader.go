package drain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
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
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/sleep"
)

// callTimeout bounds one request, with the retries that client-go hides in it.
const callTimeout = 30 * time.Second

// forRead bounds a request, and keeps client-go from logging about it.
func forRead(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(klog.NewContext(ctx, klog.Logger{}), callTimeout)
}

// parallelReads bounds the reads that one drain makes at once.
const parallelReads = 16

// inParallel returns the first item's error of those that have one.
func inParallel[T any](ctx context.Context, items []T, read func(T) error) error {
	errs := make([]error, len(items))
	workqueue.ParallelizeUntil(ctx, parallelReads, len(items), func(i int) { errs[i] = read(items[i]) })
	return cmp.Or(cmp.Or(errs...), ctx.Err())
}

// reader answers a drain's questions about the cluster, and asks each once. It is safe for concurrent use.
type reader struct {
	client kubernetes.Interface
	// changed, unless nil, has each answer kept up to date by a watch, and signals any change.
	// So a drain wakes on exactly what its verdicts rest on, and evaluating again costs no request.
	changed sleep.Signal

	mu      sync.Mutex
	replies map[query]*reply
}

// reply is the answer to one query. Its lock is held while that is being asked.
type reply struct {
	sync.Mutex
	known   bool
	objects []any
	watch   *watchCache
	// denial is kept, since a drain goes on without some answers.
	denial error
}

func (r *reader) lock(q query) *reply {
	r.mu.Lock()
	found := cmp.Or(r.replies[q], &reply{})
	r.replies[q] = found
	r.mu.Unlock()
	found.Lock()
	return found
}

type query struct {
	resource, namespace, name, labels, fields string
	limit                                     int64 // for a live answer; a watch cache has all
}

func liveReader(client kubernetes.Interface) *reader {
	return &reader{client: client, replies: map[query]*reply{}}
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
	if r.changed != nil {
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

func (r *reader) deployments(ctx context.Context, namespace string) ([]*appsv1.Deployment, error) {
	return list[appsv1.Deployment](ctx, r, r.client.AppsV1().Deployments(namespace), query{resource: "deployments", namespace: namespace})
}

// deployment shares one list among all of a namespace. It returns nil if there is no such object.
func (r *reader) deployment(ctx context.Context, namespace, name string) (*appsv1.Deployment, error) {
	deployments, err := r.deployments(ctx, namespace)
	if i := slices.IndexFunc(deployments, func(deployment *appsv1.Deployment) bool { return deployment.Name == name }); i >= 0 {
		return deployments[i], nil
	}
	return nil, err
}

func (r *reader) statefulSet(ctx context.Context, namespace, name string) (*appsv1.StatefulSet, error) {
	return named(ctx, r, r.client.AppsV1().StatefulSets(namespace), "statefulsets", namespace, name)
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
	if r.changed == nil {
		// A live list, even of one name, waits up to 100 ms for the API server's cache.
		return getOnce[T, P](ctx, r, client.Get, resource, namespace, name)
	}
	items, err := list[T, P](ctx, r, client, query{resource: resource, namespace: namespace, fields: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()})
	if i := slices.IndexFunc(items, func(item P) bool { return item.GetName() == name }); i >= 0 {
		return items[i], nil
	}
	return nil, err
}

// getOnce is named for an object that needs no watch.
func getOnce[T any, P object[T]](ctx context.Context, r *reader, get func(context.Context, string, metav1.GetOptions) (P, error), resource, namespace, name string) (P, error) {
	reply := r.lock(query{resource: resource, namespace: namespace, name: name})
	defer reply.Unlock()
	if !reply.known && reply.denial == nil {
		ctx, cancel := forRead(ctx)
		defer cancel()
		switch item, err := get(ctx, name, metav1.GetOptions{}); {
		case err == nil:
			reply.known, reply.objects = true, []any{item}
		case apierrors.IsNotFound(err):
			reply.known = true
		case kube.IsUnauthorized(err):
			reply.denial = fmt.Errorf("reading %s: %w", resource, err)
		default:
			return nil, fmt.Errorf("reading %s: %w", resource, err)
		}
	}
	if len(reply.objects) == 0 {
		return nil, reply.denial
	}
	item, _ := reply.objects[0].(P)
	return item, nil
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

func (r *reader) answer(ctx context.Context, q query, example runtime.Object, source *cache.ListWatch) (objects []any, err error) {
	reply := r.lock(q)
	defer reply.Unlock()
	switch {
	case reply.known || reply.denial != nil:
		return reply.objects, reply.denial
	case r.changed != nil:
		objects, err = r.watched(ctx, reply, example, source)
	default:
		objects, err = listOnce(ctx, source, q.limit)
		reply.known, reply.objects = err == nil, objects
	}
	if kube.IsUnauthorized(err) {
		reply.denial = err
	}
	return objects, err
}

func listOnce(ctx context.Context, source *cache.ListWatch, limit int64) (objects []any, err error) {
	page, err := source.ListWithContext(ctx, metav1.ListOptions{Limit: limit})
	if err != nil {
		return nil, err
	}
	err = meta.EachListItem(page, func(item runtime.Object) error {
		objects = append(objects, item)
		return nil
	})
	return objects, err
}
