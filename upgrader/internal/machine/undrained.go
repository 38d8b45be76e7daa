package machine

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
)

// A node whose drain does not finish is put back, and left until the run has done all that it may do without it.

// putOff is no failure, as nothing on the host has changed.
func (m *machine) putOff(why string) {
	status, name := m.status, m.node().Name
	until := metav1.NewTime(m.stamp().Add(m.run.Spec.Drain.RetryAfter.Or(30 * time.Minute)))
	status.Backoff = &v1alpha1.Backoff{Node: name, Until: until, Message: words.Truncate(why, maxMessage)}
	status.Undrained = cluster.NameSet(status.Undrained).With(name)
}

// returnToUndrained comes before postflight, and so before the next minor: no node falls two behind.
func (m *machine) returnToUndrained() Outcome {
	left := slices.DeleteFunc(m.view.Waiting(), func(node *corev1.Node) bool { return !m.view.IsUndrained(node) })
	if len(left) > 0 && !m.giveUpOn(left) {
		return cmp.Or(m.awaitNextTry(left), Outcome{Result: ResultTryAgain})
	}
	m.status.Backoff, m.status.Undrained = nil, ""
	return Done
}

// holdForPool is for a pool that must be whole, and has only undrained nodes left.
func (m *machine) holdForPool(left []*corev1.Node) Outcome {
	if !m.giveUpOn(left) {
		return cmp.Or(m.awaitNextTry(left), Busy("trying again").Within(AtOnce))
	}
	for _, node := range m.view.Waiting() {
		m.leaveForNextRun(node, "no node of the pool before it could be drained")
	}
	return Done
}

// giveUpOn leaves nodes to a schedule's next run after their second try. Waiting on would hold up every other node's next reboot.
func (m *machine) giveUpOn(left []*corev1.Node) bool {
	triedOnce := func(node *corev1.Node) bool { return !cluster.NameSet(m.status.TriedAgain).Has(node.Name) }
	if !runstate.IsScheduledReboot(m.run) || slices.ContainsFunc(left, triedOnce) {
		return false
	}
	for _, node := range left {
		m.leaveForNextRun(node, "it could not be drained")
	}
	return true
}

// awaitNextTry is the zero Outcome once the nodes may be taken again.
func (m *machine) awaitNextTry(left []*corev1.Node) Outcome {
	status := m.status
	if backoff := status.Backoff; backoff != nil && backoff.Until.After(m.now) {
		others := ""
		if names := slices.DeleteFunc(cluster.NodeNames(left), func(name string) bool { return name == backoff.Node }); len(names) > 0 {
			others = "; also left: " + words.Sorted(names)
		}
		out := Held(v1alpha1.ReasonDrainBlocked, "put back, and left until %s: %s%s", words.Time(backoff.Until.Time), backoff.Message, others)
		return out.About(backoff.Node).Within(backoff.Until.Sub(m.now))
	}
	for _, node := range left {
		status.TriedAgain = cluster.NameSet(status.TriedAgain).With(node.Name)
	}
	status.Backoff, status.Undrained = nil, ""
	return Outcome{}
}

// mustBeWhole tells whether the run may not go past a pool with a node left. No worker
// may be newer than the control plane, and a canary that did no node has proved nothing.
func (m *machine) mustBeWhole(pool cluster.Pool) bool {
	if pool.Name == cluster.ControlPlanePool {
		return m.run.Spec.Version != ""
	}
	isDone := func(node *corev1.Node) bool { return cluster.NodeSet(m.status.Done).Has(node.UID) }
	return pool.IsCanary() && !slices.ContainsFunc(m.view.Members(pool.Name, m.view.Nodes), isDone)
}

func (m *machine) leaveForNextRun(node *corev1.Node, why string) {
	m.markUnneeded(node)
	m.status.Deferred = cluster.NodeSet(m.status.Deferred).With(node.UID)
	m.note("%s was left for the next run: %s", node.Name, why)
}
