package cluster

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/gates"
)

// Source is a resource to watch. An empty Namespace or label Selector leaves nothing out.
type Source struct {
	// Group is the REST client of the resource's API group.
	Group                         cache.Getter
	Resource, Namespace, Selector string
}

// follow reports each object that exists and then each change, one at a time, until ctx ends.
// It returns once those that exist have been reported.
func follow[T client.Object](ctx context.Context, source Source, example T, report func(object T, existed, deleted bool)) error {
	change := func(item any, existed, deleted bool) {
		if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		if object, ok := item.(T); ok {
			report(object, existed, deleted)
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: example,
		ListerWatcher: cache.NewFilteredListWatchFromClient(source.Group, source.Resource, source.Namespace, func(options *metav1.ListOptions) {
			options.LabelSelector = source.Selector
			if options.ResourceVersion == "0" { // That would allow a list from before the caller's last write.
				options.ResourceVersion = ""
			}
		}),
		Handler: cache.ResourceEventHandlerDetailedFuncs{
			AddFunc:    func(item any, existed bool) { change(item, existed, false) },
			UpdateFunc: func(_, item any) { change(item, false, false) },
			DeleteFunc: func(item any) { change(item, false, true) },
		},
	})
	go informer.RunWithContext(ctx)
	return wait.PollUntilContextTimeout(ctx, pollInterval, patience, true, func(context.Context) (bool, error) { return informer.HasSynced(), nil })
}

// Observer sees every state that some objects pass through, which polling would not.
type Observer struct{ mutex sync.Mutex }

// Observe calls check with all the objects as they are, and again after each change until ctx ends.
// Their keys are NAME or NAMESPACE/NAME.
func Observe[T client.Object](ctx context.Context, source Source, example T, check func(map[string]T)) (*Observer, error) {
	o, objects := &Observer{}, map[string]T{}
	checkFirstState := sync.OnceFunc(func() { check(objects) })
	err := follow(ctx, source, example, func(object T, existed, deleted bool) {
		o.mutex.Lock()
		defer o.mutex.Unlock()
		if !existed {
			checkFirstState() // A change can come before follow returns.
			defer check(objects)
		}
		key := cache.MetaObjectToName(object).String()
		if objects[key] = object; deleted {
			delete(objects, key)
		}
	})
	o.Read(checkFirstState)
	return o, err
}

// Read runs assertions on what check has recorded.
func (o *Observer) Read(assertions func()) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	assertions()
}

// NodeChange is a node's entry in a soak history.
type NodeChange struct {
	ChangedAt time.Time `json:"t"`
}

// ReadHistory reads a soak history, by node.
func ReadHistory(ctx context.Context, store gates.HistoryStore) (history map[string]NodeChange, err error) {
	var text []byte
	err = store.Update(ctx, func(stored []byte) []byte {
		text = stored
		return nil
	})
	if err == nil && len(text) > 0 {
		err = json.Unmarshal(text, &history)
	}
	return history, err
}

// Metrics is what a replica exposes at this moment.
func (r *Replica) Metrics(ctx context.Context) (string, error) {
	text, err := fetch(ctx, http.MethodGet, r.MetricsURL)
	return string(text), err
}

// APIServerMetrics is what the API server exposes at this moment.
func (c *Cluster) APIServerMetrics(ctx context.Context) (string, error) {
	text, err := c.Clientset.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	return string(text), err
}

// SumSeries adds up a metric's series whose labels contain each of the parts.
func SumSeries(metrics, name string, parts ...string) (sum float64) {
	for line := range strings.Lines(metrics) {
		rest, found := strings.CutPrefix(strings.TrimSpace(line), name)
		lacks := func(part string) bool { return !strings.Contains(rest, part) }
		if !found || strings.IndexAny(rest, "{ ") != 0 || slices.ContainsFunc(parts, lacks) {
			continue
		}
		value, _ := strconv.ParseFloat(rest[strings.LastIndexByte(rest, ' ')+1:], 64) // Prometheus's libraries write only numbers here.
		sum += value
	}
	return sum
}
