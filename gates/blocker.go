package gates

import (
	"cmp"
	"fmt"
	"sync/atomic"

	"k8s.io/klog/v2"

	"github.com/nodegate/nodegate/internal/words"
)

// MayReboot tells a program whether it may reboot the named node now. It holds while the node is
// not known, and while a gate is not open, under every action but Allow. The verdict's message
// says why. It takes no slot, so it does not replace the caller's own lock.
func (c *Collector) MayReboot(name string) Verdict {
	now := c.env.Clock.Now()
	node, found := c.Node(name)
	if !found {
		_, status := c.sources.nodes.List(now)
		why := "there is no such node"
		if status.At.IsZero() || status.Failure != "" {
			why = cmp.Or(status.Failure, "the nodes have not been read yet")
		}
		return Undecided(fmt.Sprintf("node %s is not known: %s", words.Quote(name), words.Line(why, maxEvidence)))
	}
	policy, snapshot := c.Current()
	return Decide(policy, snapshot, Request{Operation: OperationReboot, Node: node}, now)
}

// Blocker is [Collector.MayReboot] in the shape of kured's RebootBlocker.
type Blocker struct {
	collector *Collector
	node      string
	logged    *atomic.Value
}

// Blocker returns a Blocker for the named node.
func (c *Collector) Blocker(node string) Blocker {
	return Blocker{collector: c, node: node, logged: &atomic.Value{}}
}

// IsBlocked has no way to return the reason, so it logs each new one through klog.
func (b Blocker) IsBlocked() bool {
	verdict := b.collector.MayReboot(b.node)
	if isNew := b.logged.Swap(verdict.Message) != verdict.Message; isNew && !verdict.Allowed {
		klog.InfoS("The reboot is blocked", "node", b.node, "reason", verdict.Message)
	}
	return !verdict.Allowed
}
