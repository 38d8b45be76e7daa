package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/configmap"
	"github.com/nodegate/nodegate/internal/journal"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/nodecondition"
)

// mostLooks bounds the lists of pods in one pass.
const mostLooks = 20

// Follower is for the leader, which calls Pass from one goroutine.
type Follower struct {
	install   configmap.Ref
	collector *gates.Collector
	slots     *slots.Store
	journal   *journal.Writer
	contained func(*corev1.Node, *journal.Entry)
	// stays is nil until the journal's open entries have been read.
	stays map[string]*stay

	mu sync.Mutex
	// cordons holds the version at which each node was cordoned. Its drain may be quicker than our first look.
	cordons map[string]string
}

// New is for the install in the namespace of the ref. It calls contained for each new containment.
func New(install configmap.Ref, collector *gates.Collector, store *slots.Store, writer *journal.Writer, contained func(*corev1.Node, *journal.Entry)) *Follower {
	f := &Follower{install: install, collector: collector, slots: store, journal: writer, contained: contained, cordons: map[string]string{}}
	collector.OnNode(f.observeNode)
	return f
}

func (f *Follower) observeNode(old, node *corev1.Node) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch taints := f.collector.Snapshot().DrainTaints; {
	case old == nil:
	case node == nil || !gates.Cordoned(node, taints):
		delete(f.cordons, old.Name)
	case !gates.Cordoned(old, taints):
		f.cordons[node.Name] = node.ResourceVersion
	}
}

// Pass looks at every node once, and says whether it wants another look soon.
func (f *Follower) Pass(ctx context.Context) (isBusy bool, err error) {
	if err := f.load(ctx); err != nil {
		return false, err
	}
	nodes := f.collector.Nodes()
	if err := f.followHolders(ctx, nodes); err != nil {
		return false, err
	}
	var changes []nodecondition.Change
	var errs []error
	looks := 0
	for _, node := range nodes {
		var wanted []corev1.NodeCondition
		if s := f.stays[node.Name]; s != nil {
			if s.isDue(time.Now()) && looks < mostLooks {
				looks++
				errs = append(errs, f.look(ctx, node, s))
			}
			wanted, isBusy = s.conditions(node), isBusy || s.cordoned && time.Since(s.changedAt) < time.Minute
		}
		kinds := ownConditions
		if len(wanted) > 0 {
			// The upgrader would take it off with a write of its own.
			kinds = append([]corev1.NodeConditionType{corev1.NodeMaintenancePlanned}, kinds...)
		}
		if change, differs := nodecondition.Diff(node, kinds, wanted, time.Now()); differs {
			changes = append(changes, change)
		}
	}
	errs = append(errs, nodecondition.NewWriter(f.install.Client, f.install.Namespace).Write(ctx, changes))
	return isBusy || len(changes) > 0, errors.Join(errs...)
}

// load goes on with what the last leader left open.
func (f *Follower) load(ctx context.Context) error {
	if f.stays != nil {
		return nil
	}
	stored, err := journal.Read(ctx, f.install)
	if stored == nil && !errors.Is(err, journal.ErrNone) {
		return err
	}
	f.stays = map[string]*stay{}
	for i := 0; err == nil && i < len(stored.Entries); i++ {
		if entry := stored.Entries[i]; entry.IsOpen() {
			f.stayOf(entry.Node).entries = append(f.stayOf(entry.Node).entries, entry)
		}
	}
	return nil
}

func (f *Follower) stayOf(node string) *stay {
	if f.stays[node] == nil {
		f.stays[node] = &stay{}
	}
	return f.stays[node]
}

func (f *Follower) followHolders(ctx context.Context, nodes []*corev1.Node) error {
	_, snapshot := f.slots.View(nil)
	isNew := func(node *corev1.Node) bool {
		return f.stays[node.Name] == nil && gates.Cordoned(node, snapshot.DrainTaints)
	}
	if slices.ContainsFunc(nodes, isNew) {
		// Its slot was stored before its cordon, but our watch of the slots may trail that of the nodes.
		if err := f.slots.Refresh(ctx); err != nil {
			return err
		}
		_, snapshot = f.slots.View(nil)
	}
	now, unseen := time.Now(), maps.Clone(f.stays)
	for _, node := range nodes {
		claims := slots.ClaimsOn(snapshot, node)
		if len(claims) == 0 {
			continue
		}
		delete(unseen, node.Name)
		s := f.stayOf(node.Name)
		if cordoned := gates.Cordoned(node, snapshot.DrainTaints); cordoned != s.cordoned {
			*s = stay{entries: s.entries, cordoned: cordoned}
		}
		for _, entry := range s.update(node.Name, claims, now) {
			if f.journal.Record(entry); entry.Kind == journal.Contained && entry.IsOpen() {
				f.contained(node, &entry)
			}
		}
	}
	for name, s := range unseen {
		f.record(s.update(name, nil, now))
		delete(f.stays, name)
	}
	return nil
}

func (f *Follower) record(entries []journal.Entry) {
	for _, entry := range entries {
		f.journal.Record(entry)
	}
}

func (f *Follower) look(ctx context.Context, node *corev1.Node, s *stay) error {
	f.mu.Lock()
	cordon := f.cordons[node.Name]
	f.mu.Unlock()
	if s.before == nil && cordon != "" {
		// The API server forgets a version after some minutes. Then the pods of now must do.
		if pods, err := f.podsOn(ctx, node, cordon, metav1.ResourceVersionMatchExact); err == nil {
			s.see(pods, time.Now())
		}
	}
	pods, err := f.podsOn(ctx, node, "", "")
	if err == nil {
		f.record(s.see(pods, time.Now()))
	}
	return err
}

func (f *Follower) podsOn(ctx context.Context, node *corev1.Node, version string, match metav1.ResourceVersionMatch) ([]*corev1.Pod, error) {
	list, err := f.install.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node.Name).String(), ResourceVersion: version, ResourceVersionMatch: match,
	})
	if err != nil {
		return nil, fmt.Errorf("listing the pods of %s: %w", node.Name, err)
	}
	return kube.PointersTo(list.Items), nil
}
