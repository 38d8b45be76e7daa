// Package history remembers when each node last changed, for soak gates. A quick
// reboot leaves no dated trace on a Node, so its time must be kept elsewhere.
// Replicas share one stored history, in which the later change wins.
package history

import (
	"hash/fnv"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/words"
)

// History holds a record for each node, by name.
type History map[string]Record

// Record is a node's last seen state and its last change.
type Record struct {
	State State `json:"s"`
	// ChangedAt is by the observer's clock. It is zero if nothing has changed
	// since the node joined.
	ChangedAt time.Time `json:"t,omitzero"`
	// Change says what happened then, as in "rebooted".
	Change string `json:"c,omitempty"`
}

// State holds short hashes, which are only ever compared. Zero means not reported.
type State struct {
	UID     uint32 `json:"u,omitempty"`
	Boot    uint32 `json:"b,omitempty"`
	Kubelet uint32 `json:"k,omitempty"`
	Ready   uint32 `json:"r,omitempty"`
	// Joining is set until the node has been Ready once.
	Joining bool `json:"j,omitempty"`
	// Replacing is set while the node has the [ReplacesAnnotation].
	Replacing bool `json:"p,omitempty"`
}

const (
	// joinTime is how soon after its creation a node's Ready transition is taken
	// to be its first, when we were not there to see.
	joinTime = 15 * time.Minute
	// clockSlack is how far ahead a timestamp may be before it is disbelieved.
	clockSlack = time.Minute

	replacedAnother = "replaced another node"
)

// ReplacesAnnotation is gates.ReplacesAnnotation.
const ReplacesAnnotation = "nodegate.dev/replaces"

// Same reports whether two versions of a node agree in readiness, boot ID, kubelet version and [ReplacesAnnotation].
func Same(a, b *corev1.Node) bool {
	x, y := stateOf(a), stateOf(b)
	x.UID, x.Ready = y.UID, y.Ready
	return x == y && kube.NodeReady(a) == kube.NodeReady(b)
}

// After returns the history after seeing these nodes, and only these.
func (h History) After(nodes []*corev1.Node, now time.Time) History {
	// Whole seconds let two replicas agree; rounding up never shortens a soak.
	now = now.Add(time.Second - 1).Truncate(time.Second).UTC()
	next := make(History, len(nodes))
	for _, node := range nodes {
		state := stateOf(node)
		if record, known := h[node.Name]; known && record.State.UID == state.UID {
			next[node.Name] = record.after(node, state, now)
		} else {
			next[node.Name] = firstSight(node, state, now)
		}
	}
	return next
}

// afterChanges is After for a history that was made from seen. It reads only the nodes that a cache has replaced since.
func (h History) afterChanges(seen, nodes []*corev1.Node, now time.Time) (next History, differs bool) {
	if !slices.EqualFunc(seen, nodes, func(a, b *corev1.Node) bool { return a == b || a.Name == b.Name }) {
		next = h.After(nodes, now)
		return next, !next.equal(h)
	}
	var replaced []*corev1.Node
	before := History{}
	for i, node := range nodes {
		if node != seen[i] {
			replaced, before[node.Name] = append(replaced, node), h[node.Name]
		}
	}
	changes := before.After(replaced, now)
	if changes.equal(before) {
		return h, false
	}
	next = maps.Clone(h)
	maps.Copy(next, changes)
	return next, true
}

func stateOf(node *corev1.Node) State {
	ready := kube.NodeCondition(node, corev1.NodeReady)
	return State{
		UID:     shortHash(string(node.UID)),
		Boot:    shortHash(node.Status.NodeInfo.BootID),
		Kubelet: shortHash(node.Status.NodeInfo.KubeletVersion),
		// The transition's time shows a flap that began and ended unseen.
		Ready:     shortHash(string(ready.Status) + words.Time(ready.LastTransitionTime.Time)),
		Replacing: node.Annotations[ReplacesAnnotation] != "",
	}
}

func shortHash(text string) uint32 {
	if text == "" {
		return 0
	}
	hash := fnv.New32a()
	hash.Write([]byte(text))
	return max(hash.Sum32(), 1)
}

// firstSight has only the Ready condition to go by, dated by the node's own clock.
func firstSight(node *corev1.Node, state State, now time.Time) Record {
	if state.Replacing {
		return Record{State: state, ChangedAt: now, Change: replacedAnother}
	}
	since := kube.NodeCondition(node, corev1.NodeReady).LastTransitionTime.UTC()
	if age := since.Sub(node.CreationTimestamp.Time); since.IsZero() || -clockSlack < age && age < joinTime {
		state.Joining = !kube.NodeReady(node)
		return Record{State: state}
	}
	if since.After(now.Add(clockSlack)) {
		return Record{State: state}
	}
	return Record{State: state, ChangedAt: since, Change: readinessChange(node)}
}

func (r Record) after(node *corev1.Node, state State, now time.Time) Record {
	was := r.State
	differs := func(was, is uint32) bool { return was != 0 && is != 0 && was != is }
	switch {
	case was.Replacing != state.Replacing:
		r.ChangedAt, r.Change = now, replacedAnother
	case was.Joining:
		state.Joining = !kube.NodeReady(node)
	case differs(was.Kubelet, state.Kubelet):
		r.ChangedAt, r.Change = now, "got a new kubelet"
	case differs(was.Boot, state.Boot):
		r.ChangedAt, r.Change = now, "rebooted"
	case was.Ready != state.Ready:
		r.ChangedAt, r.Change = now, readinessChange(node)
	case r.isFuture(now):
		r.ChangedAt = now
	}
	r.State = state
	return r
}

func (r Record) isFuture(now time.Time) bool { return r.ChangedAt.After(now.Add(clockSlack)) }

func readinessChange(node *corev1.Node) string {
	if kube.NodeReady(node) {
		return "became Ready"
	}
	return "became NotReady"
}

// mergedInto returns what should be stored. For each of our nodes the later
// change wins, so a replica whose watch lags cannot undo the other's record.
func (h History) mergedInto(stored History, now time.Time) History {
	merged := maps.Clone(h)
	for name, ours := range h {
		if theirs := stored[name]; theirs.State.UID == ours.State.UID && theirs.ChangedAt.After(ours.ChangedAt) && !theirs.isFuture(now) {
			merged[name] = theirs
		}
	}
	return merged
}

// agreeingWith adopts the stored time of each change that we have seen too.
func (h History) agreeingWith(stored History) History {
	agreed := maps.Clone(h)
	for name, ours := range h {
		if theirs := stored[name]; theirs.State == ours.State && theirs.ChangedAt.After(ours.ChangedAt) {
			agreed[name] = theirs
		}
	}
	return agreed
}

func (h History) equal(other History) bool {
	return maps.EqualFunc(h, other, func(a, b Record) bool {
		return a.State == b.State && a.ChangedAt.Equal(b.ChangedAt)
	})
}
