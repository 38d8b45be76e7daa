package gates

import (
	"hash/fnv"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// History is what soak gates remember, by node name. A quick reboot leaves no
// dated trace on a Node, so its time must be kept elsewhere.
type History map[string]NodeHistory

// NodeHistory is a node's last seen state and its last change. It is plain data
// for a HistoryStore to keep, for example as JSON.
type NodeHistory struct {
	State NodeState `json:"s"`
	// ChangedAt is by the observer's clock. It is zero if nothing has changed
	// since the node joined.
	ChangedAt time.Time `json:"t,omitzero"`
	// Change says what happened then, as in "rebooted".
	Change string `json:"c,omitempty"`
}

// NodeState holds short hashes, which are only ever compared. Zero means not reported.
type NodeState struct {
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

// observed returns the history after seeing these nodes, and only these.
func (h History) observed(nodes []*corev1.Node, now time.Time) History {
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

func stateOf(node *corev1.Node) NodeState {
	ready := conditionOf(node, corev1.NodeReady)
	return NodeState{
		UID:     shortHash(string(node.UID)),
		Boot:    shortHash(node.Status.NodeInfo.BootID),
		Kubelet: shortHash(node.Status.NodeInfo.KubeletVersion),
		// The transition's time shows a flap that began and ended unseen.
		Ready:     shortHash(string(ready.Status) + stamp(ready.LastTransitionTime.Time)),
		Replacing: isReplacing(node),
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
func firstSight(node *corev1.Node, state NodeState, now time.Time) NodeHistory {
	if state.Replacing {
		return NodeHistory{State: state, ChangedAt: now, Change: replacedAnother}
	}
	since := conditionOf(node, corev1.NodeReady).LastTransitionTime.UTC()
	if age := since.Sub(node.CreationTimestamp.Time); since.IsZero() || -clockSlack < age && age < joinTime {
		state.Joining = !isReady(node)
		return NodeHistory{State: state}
	}
	if since.After(now.Add(clockSlack)) {
		return NodeHistory{State: state}
	}
	return NodeHistory{State: state, ChangedAt: since, Change: readinessChange(node)}
}

func (r NodeHistory) after(node *corev1.Node, state NodeState, now time.Time) NodeHistory {
	was := r.State
	differs := func(was, is uint32) bool { return was != 0 && is != 0 && was != is }
	switch {
	case was.Replacing != state.Replacing:
		r.ChangedAt, r.Change = now, replacedAnother
	case was.Joining:
		state.Joining = !isReady(node)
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

func (r NodeHistory) isFuture(now time.Time) bool { return r.ChangedAt.After(now.Add(clockSlack)) }

func readinessChange(node *corev1.Node) string {
	if isReady(node) {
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
	return maps.EqualFunc(h, other, func(a, b NodeHistory) bool {
		return a.State == b.State && a.ChangedAt.Equal(b.ChangedAt)
	})
}
