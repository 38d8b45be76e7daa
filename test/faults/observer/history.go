// Package observer records what happens in a cluster and judges it by nine rules.
//
// It shares no code with nodegate, so a mistake there cannot excuse itself here.
// Every change carries etcd's revision, which puts the changes of all kinds in
// one order: the verdict does not depend on how fast any watch was.
package observer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
)

// Labels by which a test tells the observer what it has set up.
const (
	// ClosedGate marks a ConfigMap that exists only while a gate is not open.
	ClosedGate = "test.nodegate.dev/closed-gate"
	// Unseen marks a ConfigMap that exists from just before a fault on a node until
	// the controller can read again. Its data names the node under the key "node".
	Unseen = "test.nodegate.dev/unseen"
	// HandsOff marks a ConfigMap that exists only while somebody else holds the node
	// under its key "node" or, if it names none, while all nodes are frozen.
	HandsOff = "test.nodegate.dev/hands-off"
	// Protected marks the disruption budgets to judge. Their minAvailable is a count.
	Protected = "test.nodegate.dev/protected"
)

// change is one version of one object.
type change struct {
	revision uint64
	object   metav1.Object
	deleted  bool
}

// Recorder keeps every change to the objects that the rules are about.
type Recorder struct {
	feeds []*feed
}

// Record begins with the cluster as it is, and goes on until ctx ends.
func Record(ctx context.Context, client dynamic.Interface) (*Recorder, error) {
	r := &Recorder{}
	add := func(resource schema.GroupVersionResource, selector string, blank func() metav1.Object) {
		r.feeds = append(r.feeds, &feed{resource: client.Resource(resource), selector: selector, blank: blank, latest: map[types.UID]change{}})
	}
	core := corev1.SchemeGroupVersion
	add(core.WithResource("nodes"), "", func() metav1.Object { return &corev1.Node{} })
	add(core.WithResource("pods"), "", func() metav1.Object { return &corev1.Pod{} })
	add(core.WithResource("configmaps"), ClosedGate, func() metav1.Object { return &corev1.ConfigMap{} })
	add(core.WithResource("configmaps"), Unseen, func() metav1.Object { return &unseenFault{} })
	add(core.WithResource("configmaps"), HandsOff, func() metav1.Object { return &handsOff{} })
	add(appsv1.SchemeGroupVersion.WithResource("deployments"), "", func() metav1.Object { return &appsv1.Deployment{} })
	add(batchv1.SchemeGroupVersion.WithResource("jobs"), "", func() metav1.Object { return &batchv1.Job{} })
	add(policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"), Protected, func() metav1.Object { return &policyv1.PodDisruptionBudget{} })
	add(schema.GroupVersionResource{Group: "nodegate.dev", Version: "v1alpha1", Resource: "clusterupgrades"}, "", func() metav1.Object { return &run{} })
	for _, f := range r.feeds {
		if err := f.relist(ctx); err != nil {
			return nil, err
		}
		go f.follow(ctx)
	}
	return r, nil
}

// Current returns an error until the record holds all that the API server shows.
func (r *Recorder) Current(ctx context.Context) error {
	for _, f := range r.feeds {
		if err := f.current(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Watching reports whether changes are being recorded one by one. Those made
// while the API server could not be watched are known only by their result.
func (r *Recorder) Watching() bool {
	return !slices.ContainsFunc(r.feeds, func(f *feed) bool { return !f.watching.Load() })
}

// Judge applies the rules to the record of a run that should be over, in a
// cluster where at most budget nodes may be out.
func (r *Recorder) Judge(budget int) []Violation {
	var history []change
	for _, f := range r.feeds {
		f.mutex.Lock()
		history = append(history, f.changes...)
		f.mutex.Unlock()
	}
	slices.SortStableFunc(history, func(a, b change) int { return cmp.Compare(a.revision, b.revision) })
	return judge(history, budget)
}

// feed records one kind. An informer would merge changes, and return slowly after an outage.
type feed struct {
	resource dynamic.ResourceInterface
	selector string
	blank    func() metav1.Object
	watching atomic.Bool

	mutex   sync.Mutex
	changes []change
	latest  map[types.UID]change
	// reached is the revision to watch from.
	reached string
}

func (f *feed) follow(ctx context.Context) {
	for ctx.Err() == nil {
		if f.watch(ctx) != nil {
			_ = f.relist(ctx) // If this fails too, so does the next watch.
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (f *feed) watch(ctx context.Context) error {
	watcher, err := f.resource.Watch(ctx, metav1.ListOptions{LabelSelector: f.selector, ResourceVersion: f.reached})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	f.watching.Store(true)
	defer f.watching.Store(false)
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type == watch.Error {
			return fmt.Errorf("the watch broke: %v", event.Object)
		}
		if err := f.keep(object, event.Type == watch.Deleted); err != nil {
			return err
		}
		f.reached = object.GetResourceVersion()
	}
	return nil
}

// relist dates a deletion that no watch has shown as early as it can have been.
func (f *feed) relist(ctx context.Context) error {
	list, err := f.resource.List(ctx, metav1.ListOptions{LabelSelector: f.selector})
	if err != nil {
		return err
	}
	missing := f.known()
	for i := range list.Items {
		delete(missing, list.Items[i].GetUID())
		if err := f.keep(&list.Items[i], false); err != nil {
			return err
		}
	}
	for _, last := range missing {
		f.append(change{revision: revision(f.reached), object: last.object, deleted: true})
	}
	f.reached = list.GetResourceVersion()
	return nil
}

func (f *feed) keep(raw *unstructured.Unstructured, deleted bool) error {
	object := f.blank()
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, object); err != nil {
		return fmt.Errorf("decoding %s: %w", raw.GetName(), err)
	}
	f.append(change{revision: revision(raw.GetResourceVersion()), object: object, deleted: deleted})
	return nil
}

func (f *feed) append(c change) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.changes = append(f.changes, c)
	if f.latest[c.object.GetUID()] = c; c.deleted {
		delete(f.latest, c.object.GetUID())
	}
}

func (f *feed) known() map[types.UID]change {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return maps.Clone(f.latest)
}

func (f *feed) current(ctx context.Context) error {
	list, err := f.resource.List(ctx, metav1.ListOptions{LabelSelector: f.selector})
	if err != nil {
		return err
	}
	known := f.known()
	for _, item := range list.Items {
		if known[item.GetUID()].revision < revision(item.GetResourceVersion()) {
			return fmt.Errorf("the record of %s %s is behind", item.GetKind(), item.GetName())
		}
	}
	if len(known) != len(list.Items) {
		return fmt.Errorf("the record has %d objects of %s, not %d", len(known), list.GetKind(), len(list.Items))
	}
	return nil
}

func revision(resourceVersion string) uint64 {
	number, _ := strconv.ParseUint(resourceVersion, 10, 64) // With etcd it is always a number.
	return number
}
