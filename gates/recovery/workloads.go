package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/noderecord"
)

// The pause between two looks at a node's workloads grows with their number, to spare the API server.
const (
	usualPause   = 3 * time.Second
	pauseForEach = 100 * time.Millisecond
)

// followWorkloads records each node that has been taken, and looks at the workloads of each that has returned.
func (t *Tracker) followWorkloads(ctx context.Context, s *scene, old, next *noderecord.Record) error {
	next.Taken, next.Recovered = map[string]noderecord.Taken{}, map[string]noderecord.Recovered{}
	maps.Copy(next.Recovered, old.Recovered)
	nodes := slices.Clone(s.nodes)
	for name, taken := range old.Taken {
		if _, isGone := next.Gone[name]; isGone && s.claimedByRun(name) {
			// A run that replaces a node answers for its workloads. Anyone else has removed it on purpose.
			nodes = append(nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{Unschedulable: !s.requests[name].Workloads}})
		} else if isGone {
			next.Taken[name] = taken
		}
	}
	var errs []error
	for _, node := range nodes {
		before := old.Taken[node.Name]
		// What is lacking is never forgotten. A machine that is about to go owes nothing more.
		if !s.claimedByRun(node.Name) && len(before.Faults()) == 0 && (s.workloads == nil || gates.MarkedForRemoval(node)) {
			continue
		}
		taken, isTaken, err := t.followNode(ctx, s, node, old)
		if err != nil {
			errs = append(errs, fmt.Errorf("the workloads of %s: %w", node.Name, err))
		}
		switch {
		case !isTaken:
		case len(taken.Workloads) > 0 || s.isCordoned(node) || s.claimed(node.Name):
			next.Taken[node.Name] = taken
		default:
			next.Recovered[node.Name] = noderecord.Recovered{At: s.now, LeftOut: taken.LeftOut}
		}
	}
	keepRecent(next.Recovered, mostRecovered, s.now, func(r noderecord.Recovered) time.Time { return r.At })
	maps.DeleteFunc(t.lookedAt, func(node string, _ time.Time) bool { return len(next.Taken[node].Workloads) == 0 })
	return errors.Join(errs...)
}

// followNode returns what was recorded if a request fails.
func (t *Tracker) followNode(ctx context.Context, s *scene, node *corev1.Node, old *noderecord.Record) (taken noderecord.Taken, isTaken bool, err error) {
	taken, isTaken = old.Taken[node.Name]
	cordoned, claimed, version := s.isCordoned(node), s.claimed(node.Name), s.cordons[node.Name].version
	// A slot comes a moment before its cordon, and a count made after that may have missed an evicted pod.
	isNewCordon := version != "" && (!taken.WasCordoned || kube.NewerVersion(version, taken.Version))
	if isNewCordon || !isTaken && (cordoned || claimed) {
		counted, err := t.countWorkloads(ctx, s, node, version)
		if err != nil {
			return taken, isTaken, err
		}
		taken, isTaken = takenAgain(taken, counted), true
	}
	taken.WasCordoned = taken.WasCordoned || cordoned || isNewCordon
	// Work with no cordon ends with its slot, or when it asks for the check.
	isOut := cordoned || claimed && !taken.WasCordoned && !s.requests[node.Name].Workloads
	return t.lookAtWorkloads(ctx, s, node, taken, isOut), isTaken, nil
}

// lookAtWorkloads drops each workload that has been whole for long enough. Of a node that
// is out, it looks only at those that were lacking, and keeps them all for its return.
func (t *Tracker) lookAtWorkloads(ctx context.Context, s *scene, node *corev1.Node, taken noderecord.Taken, isOut bool) noderecord.Taken {
	if !taken.ReturnedAt.IsZero() && s.isOverriddenSince(node.Name, taken.ReturnedAt) {
		// A person has accepted the node's labels as they are.
		taken.Labels = nil
	}
	stableFor := s.stableFor(node.Name)
	isStable := func(w noderecord.Workload) bool {
		return !w.WholeSince.IsZero() && s.now.Sub(w.WholeSince).Abs() >= stableFor
	}
	pause := min(stableFor/4, max(usualPause, pauseForEach*time.Duration(len(taken.Workloads))))
	isDue := s.now.Sub(t.lookedAt[node.Name]).Abs() >= pause || slices.ContainsFunc(taken.Workloads, isStable)
	var left []noderecord.Workload
	for _, workload := range taken.Workloads {
		var seen sighting
		if isDue && (!isOut || workload.Lacked) {
			seen, t.lookedAt[node.Name] = t.sight(ctx, s, node, &taken, &workload), s.now
			workload = seen.applyTo(workload, s.now)
		}
		if !workload.WholeSince.IsZero() {
			t.lookWithin(stableFor - s.now.Sub(workload.WholeSince))
		}
		switch {
		case s.ignores(workload.Namespace):
		case isOut && (!workload.Lacked || isStable(workload)):
			workload.Lacked, workload.WholeSince = false, time.Time{}
			left = append(left, workload)
		case !isStable(workload):
			left = append(left, workload)
		case seen.doubt != "":
			taken.LeftOut = append(slices.Clone(taken.LeftOut), seen.doubt)
		}
	}
	taken.Workloads = left
	if isOut && !slices.ContainsFunc(left, func(w noderecord.Workload) bool { return w.Lacked }) {
		taken.ReturnedAt = time.Time{}
	} else if len(left) > 0 {
		taken.ReturnedAt = cmp.Or(taken.ReturnedAt, s.now)
	}
	return taken
}

// sighting is one look at a workload.
type sighting struct {
	fault, failsOn string
	// doubt is set if it is whole only because it seems to want fewer pods.
	doubt string
}

func (s sighting) applyTo(workload noderecord.Workload, now time.Time) noderecord.Workload {
	workload.Fault, workload.FailsOn = s.fault, s.failsOn
	if s.fault == "" {
		workload.WholeSince = cmp.Or(workload.WholeSince, now)
	} else {
		workload.Lacked, workload.WholeSince = true, time.Time{}
	}
	return workload
}

// takenAgain adds what a node still owed to what it has now, so that taking a damaged node out forgives nothing.
func takenAgain(before, counted noderecord.Taken) noderecord.Taken {
	if before.ReturnedAt.IsZero() && !before.WasCordoned {
		return counted
	}
	counted.ReturnedAt = before.ReturnedAt
	if len(before.Workloads) > 0 && before.Labels != nil {
		counted.Boot, counted.Labels = before.Boot, labels.Merge(before.Labels, counted.Labels)
	}
	counted.Workloads = slices.DeleteFunc(counted.Workloads, func(w noderecord.Workload) bool {
		return slices.ContainsFunc(before.Workloads, func(owed noderecord.Workload) bool { return owed.Is(w.Owner) })
	})
	counted.Workloads = slices.Concat(before.Workloads, counted.Workloads)
	return counted
}
