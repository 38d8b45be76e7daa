package gates

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// MaxAge is how long data stays usable, beyond the interval and timeout of a
// gate that polls. Whoever publishes a Snapshot must renew it well within that.
const MaxAge = time.Minute

// Snapshot is all that a decision knows of the cluster. It survives a round
// trip through JSON. Treat it as immutable: to change Slots or Overrides, copy
// the struct and replace the field.
type Snapshot struct {
	// TakenAt is when the collector made it.
	TakenAt time.Time `json:"takenAt"`
	// Readings is the collector's part.
	Readings Readings `json:"readings,omitempty"`
	// DrainTaints are those of the collector's Options.
	DrainTaints []string `json:"drainTaints,omitempty"`
	// Slots holds the nodes in admitted maintenance, by name. The caller keeps them.
	Slots map[string]Slot `json:"slots,omitempty"`
	// Overrides force gates open or closed. The caller keeps them.
	Overrides []Override `json:"overrides,omitempty"`
	// Upgrades are the caller's own moves to another minor. KubeVersionMismatch
	// does not block if it became active during one.
	Upgrades []Period `json:"upgrades,omitempty"`
}

// Period is a stretch of time. Until is zero while it lasts.
type Period struct {
	From  time.Time `json:"from"`
	Until time.Time `json:"until,omitzero"`
}

// explains takes a zero time for one that is not known, which only a period that still lasts explains.
func (p Period) explains(began time.Time) bool {
	if began.IsZero() {
		return p.Until.IsZero()
	}
	return !began.Before(p.From) && (p.Until.IsZero() || began.Before(p.Until))
}

// Readings is the data of each gate, by its name, digested so that its size and
// the cost of a decision do not follow the size of the cluster. Soak history
// appears as each soak gate's latest change. The entries' form is private.
type Readings map[string]reading

// Shifted returns a copy whose data seems to have been read d later. It lets a
// caller decide for another time without finding all data stale.
func (s *Snapshot) Shifted(d time.Duration) *Snapshot {
	shifted := *s
	shifted.TakenAt = s.TakenAt.Add(d)
	shifted.Readings = make(Readings, len(s.Readings))
	for name, r := range s.Readings {
		r.At = r.At.Add(d)
		shifted.Readings[name] = r
	}
	return &shifted
}

// Override forces gates open or closed for a time.
type Override struct {
	// Name identifies it in results and messages.
	Name string `json:"name"`
	// State is Open, or Closed for a freeze, which wins.
	State State `json:"state"`
	// Gates names the gates; empty means all.
	Gates []string `json:"gates,omitempty"`
	// Nodes names the targets; empty means all.
	Nodes []string `json:"nodes,omitempty"`
	// From is when it begins; zero means at once.
	From time.Time `json:"from,omitzero"`
	// Until is when it ends. Zero means never for a freeze, and makes an Open override void.
	Until time.Time `json:"until,omitzero"`
	// Created is when it was made, if that is known.
	Created time.Time `json:"created,omitzero"`
	// Reason and Author are shown as evidence.
	Reason string `json:"reason,omitempty"`
	Author string `json:"author,omitempty"`
}

func (o *Override) holds(node *Node, now time.Time) bool {
	running := !now.Before(o.From) && (now.Before(o.Until) || o.Until.IsZero() && o.State == Closed)
	return running && (len(o.Nodes) == 0 || node != nil && slices.Contains(o.Nodes, node.Name))
}

// Node is what a decision needs to know of its target.
type Node struct {
	Name     string            `json:"name"`
	Labels   map[string]string `json:"labels,omitempty"`
	NotReady bool              `json:"notReady,omitempty"`
	// Missing is set if the cluster has no node of that name. The verdict is then unknown.
	Missing bool `json:"missing,omitempty"`
}

// NodeOf takes the facts from a Node, whose labels it shares. Nil gives nil.
func NodeOf(node *corev1.Node) *Node {
	if node == nil {
		return nil
	}
	return &Node{Name: node.Name, Labels: node.Labels, NotReady: !isReady(node)}
}

// Request asks to take a node out of service.
type Request struct {
	Operation Operation `json:"operation"`
	User      string    `json:"user,omitempty"`
	Groups    []string  `json:"groups,omitempty"`
	// Work, Delegates and Author are as in [Actor].
	Work      string   `json:"work,omitempty"`
	Delegates []string `json:"delegates,omitempty"`
	Author    string   `json:"author,omitempty"`
	// Node is the target. With none, the gates judge the cluster as a whole.
	Node *Node `json:"node,omitempty"`
	// OwnRun marks work that the caller does itself, as an upgrade or a reboot always is. It waits
	// for its rule's gates under every action but Allow, and for all gates if no rule matches.
	OwnRun bool `json:"ownRun,omitempty"`
}

func (r *Request) isOwnWork() bool {
	return r.OwnRun || r.Operation == OperationUpgrade || r.Operation == OperationReboot
}
