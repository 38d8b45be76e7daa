package drain

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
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
	client      kubernetes.Interface
	watchCaches *watchCaches
	answers     map[query][]runtime.Object
	// affinities holds the node affinity of PersistentVolumes, which needs no watch.
	affinities map[string]*corev1.NodeSelector
}

type query struct {
	resource, namespace, labels, fields string
	limit                               int64 // for a live answer; a watch cache has all
}

func liveReader(client kubernetes.Interface) *reader {
	return &reader{client: client, answers: map[query][]runtime.Object{}, affinities: map[string]*corev1.NodeSelector{}}
}

func (r *reader) node(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := named[corev1.Node](ctx, r, r.client.CoreV1().Nodes(), query{resource: "nodes"}, name)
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
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !matches(selector, pod) }), err
}

func (r *reader) pdbs(ctx context.Context, namespace string) ([]*policyv1.PodDisruptionBudget, error) {
	return list[policyv1.PodDisruptionBudget](ctx, r, r.client.PolicyV1().PodDisruptionBudgets(namespace),
		query{resource: "poddisruptionbudgets", namespace: namespace})
}

func (r *reader) replicaSet(ctx context.Context, namespace, name string) (*appsv1.ReplicaSet, error) {
	return named[appsv1.ReplicaSet](ctx, r, r.client.AppsV1().ReplicaSets(namespace), query{resource: "replicasets", namespace: namespace}, name)
}

func (r *reader) deployment(ctx context.Context, namespace, name string) (*appsv1.Deployment, error) {
	return named[appsv1.Deployment](ctx, r, r.client.AppsV1().Deployments(namespace), query{resource: "deployments", namespace: namespace}, name)
}

func (r *reader) statefulSet(ctx context.Context, namespace, name string) (*appsv1.StatefulSet, error) {
	return named[appsv1.StatefulSet](ctx, r, r.client.AppsV1().StatefulSets(namespace), query{resource: "statefulsets", namespace: namespace}, name)
}

func (r *reader) claim(ctx context.Context, namespace, name string) (*corev1.PersistentVolumeClaim, error) {
	return named[corev1.PersistentVolumeClaim](ctx, r, r.client.CoreV1().PersistentVolumeClaims(namespace),
		query{resource: "persistentvolumeclaims", namespace: namespace}, name)
}

func (r *reader) attachments(ctx context.Context) ([]*storagev1.VolumeAttachment, error) {
	return list[storagev1.VolumeAttachment](ctx, r, r.client.StorageV1().VolumeAttachments(), query{resource: "volumeattachments"})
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
func named[T any, P object[T], List runtime.Object](ctx context.Context, r *reader, client namedClient[P, List], q query, name string) (P, error) {
	q.fields = fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
	// A live list, even of one name, waits up to 100 ms for the API server's cache.
	if _, asked := r.answers[q]; !asked && r.watchCaches == nil {
		ctx, cancel := forRead(ctx)
		defer cancel()
		switch item, err := client.Get(ctx, name, metav1.GetOptions{}); {
		case err == nil:
			r.answers[q] = []runtime.Object{item}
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
	slices.SortFunc(items, func(a, b P) int { return byName(a, b) })
	return items, nil
}

func (r *reader) answer(ctx context.Context, q query, example runtime.Object, source *cache.ListWatch) ([]runtime.Object, error) {
	if r.watchCaches != nil {
		return r.watchCaches.read(ctx, q, example, source)
	}
	if objects, asked := r.answers[q]; asked {
		return objects, nil
	}
	page, err := source.ListWithContext(ctx, metav1.ListOptions{Limit: q.limit})
	if err != nil {
		return nil, err
	}
	objects, err := meta.ExtractList(page)
	if err == nil {
		r.answers[q] = objects
	}
	return objects, err
}
