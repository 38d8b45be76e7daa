package recovery

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/noderecord"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/gates"
)

// scene is what one look goes by.
type scene struct {
	now time.Time
	// cluster has every node. Nodes are those that may owe something, and absent names those that only the record has.
	cluster, nodes []*corev1.Node
	absent         []string
	snapshot       *gates.Snapshot
	cordons        map[string]cordon
	requests       map[string]request
	// workloads and smoke are nil if the policy has no such gate.
	workloads *gates.WorkloadsRecovered
	smoke     *gates.SmokeTest
}

func (s *scene) ignores(namespace string) bool {
	return s.workloads != nil && slices.Contains(s.workloads.IgnoreNamespaces, namespace)
}

func (s *scene) stableFor(node string) time.Duration {
	if s.workloads != nil {
		return cmp.Or(time.Duration(s.workloads.StableFor), DefaultStableFor)
	}
	return cmp.Or(s.requests[node].StableFor, DefaultStableFor)
}

func (s *scene) smokeTimeout(node string) time.Duration {
	if s.smoke != nil {
		return cmp.Or(time.Duration(s.smoke.Timeout), DefaultTimeout)
	}
	return cmp.Or(s.requests[node].Timeout, DefaultTimeout)
}

func (s *scene) isCordoned(node *corev1.Node) bool {
	return gates.Cordoned(node, s.snapshot.DrainTaints)
}

// isOverriddenSince is true while a newer override of every gate names the node.
func (s *scene) isOverriddenSince(node string, since time.Time) bool {
	return slices.ContainsFunc(s.snapshot.Overrides, func(o gates.Override) bool {
		// The API server dates it to the second.
		isNewer := !o.Created.Before(since.Truncate(time.Second))
		return isNewer && o.InForce(s.now) && o.State == gates.Open && len(o.Gates) == 0 && slices.Contains(o.Nodes, node)
	})
}

func (s *scene) claimed(node string) bool { return len(s.snapshot.Slots[node].Claims) > 0 }

// claimedByRun is true from before a run's first call of Verify, which comes too late to count the workloads.
func (s *scene) claimedByRun(node string) bool {
	return slices.ContainsFunc(s.snapshot.Slots[node].Claims, func(c gates.Claim) bool { return c.Operation.IsOwnWork() })
}

func (t *Tracker) scene(record *noderecord.Record) *scene {
	policy, snapshot := t.slots.View(nil)
	s := &scene{now: time.Now().UTC(), snapshot: snapshot}
	for _, gate := range policy.Gates {
		switch condition := gate.Condition.(type) {
		case *gates.WorkloadsRecovered:
			s.workloads = condition
		case *gates.SmokeTest:
			s.smoke = condition
		}
	}
	// In this order every cordon among the nodes has its version.
	s.cluster = t.collector.Nodes()
	s.cordons, s.requests = t.pending()
	s.pickNodes(record, &t.facts)
	return s
}

// pending returns the cordons and the requests that have not expired.
func (t *Tracker) pending() (map[string]cordon, map[string]request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.requests, func(_ string, r request) bool { return time.Since(r.at) > requestLife })
	maps.DeleteFunc(t.cordons, func(_ string, c cordon) bool { return time.Since(c.at) > cordonLife })
	return maps.Clone(t.cordons), maps.Clone(t.requests)
}

// nodeFacts is all that a look asks of a node which nobody has taken.
type nodeFacts struct {
	cordoned bool
	boot     string
}

// pickNodes is the one pass over the whole cluster that a look makes.
func (s *scene) pickNodes(record *noderecord.Record, memo *kube.Memo[nodeFacts]) {
	facts := memo.Of(s.cluster, func(node *corev1.Node) nodeFacts { return nodeFacts{s.isCordoned(node), noderecord.BootOf(node)} })
	names := slices.Concat(keys(record.Taken), keys(record.Smoke), keys(s.snapshot.Slots), keys(s.cordons), keys(s.requests))
	present := 0
	for i, node := range s.cluster {
		proven, known := record.Boots[node.Name]
		if known {
			present++
		}
		if facts[i].cordoned || s.smoke != nil && proven != facts[i].boot {
			names = append(names, node.Name)
		}
	}
	s.nodes, s.absent = kube.NodesNamed(s.cluster, names), keys(record.Taken)
	if present < len(record.Boots) {
		s.absent = append(s.absent, keys(record.Boots)...)
	}
	s.absent = slices.DeleteFunc(s.absent, func(name string) bool { return kube.NodeNamed(s.cluster, name) != nil })
}

func keys[T any](byNode map[string]T) []string { return slices.Collect(maps.Keys(byNode)) }
