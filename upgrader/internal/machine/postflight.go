package machine

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
)

// postflight judges the hop by the cluster as it is now, not by what the steps reported.
func (m *machine) postflight(*Report) Outcome {
	if len(m.view.Waiting()) > 0 {
		return Outcome{Result: ResultNodesWaiting}
	}
	if left := m.skippedAndUnfinished(); len(left) > 0 {
		return m.failSkipped(left, "everything else is done")
	}
	if faults := m.clusterFaults(); len(faults) > 0 {
		return Busy("%s", words.Sorted(faults)).Within(2 * QuickPoll)
	}
	return Done
}

// lookBeforeSuccess spares reading every Node while the cache shows that it is too soon.
func (m *machine) lookBeforeSuccess() Outcome {
	if m.run.Spec.PlanOnly {
		return m.end(v1alpha1.PhaseSucceeded, v1alpha1.ReasonPlanned, "planned; nothing was changed")
	}
	if out := m.postflight(nil); !out.IsDone() {
		return out
	}
	return Outcome{}
}

// succeed repeats postflight on Nodes read past the cache, and after the last hooks.
func (m *machine) succeed(report *Report) Outcome {
	if out := m.postflight(report); !out.IsDone() {
		return out
	}
	return m.end(v1alpha1.PhaseSucceeded, v1alpha1.ReasonSucceeded, m.achievement())
}

func (m *machine) nextHop() Outcome {
	status := m.status
	status.Hop++
	// Nodes stay done if they were ahead when the run went back for one that lags.
	finished := cluster.NodeSet(status.Done)
	status.Done, status.LastPool, status.TriedAgain = "", "", ""
	for _, node := range m.view.Nodes {
		if !m.view.Behind(node, m.view.Target()) && finished.Has(node.UID) {
			status.Done = cluster.NodeSet(status.Done).With(node.UID)
		}
	}
	return Outcome{Result: ResultNodesWaiting}
}

// answersAtEnd picks the nodes that must be well when a hop ends. At the end of the run those are all that it covers.
func (m *machine) answersAtEnd(node *corev1.Node) bool {
	return (runstate.OnLastHop(m.run) && m.view.Covers(node) && !cluster.BeingRemoved(node)) || cluster.NodeSet(m.status.Done).Has(node.UID)
}

func (m *machine) skippedAndUnfinished() []string {
	names := sets.New(cluster.NodeNames(m.view.Unfinished())...).Insert(runstate.Names(m.status.Unverified)...)
	for _, skip := range m.run.Spec.Skip {
		node := m.view.NodeNamed(skip.Node)
		lost := node == nil && slices.Contains(runstate.AnsweredFor(m.status), skip.Node)
		if lost || (node != nil && m.answersAtEnd(node) && !kube.NodeReady(node)) {
			names.Insert(skip.Node)
		}
	}
	return sets.List(names)
}

func (m *machine) clusterFaults() []string {
	var faults []string
	if m.status.Done != "" || m.run.Spec.Version != "" {
		faults = cluster.ComponentFaults(m.view.Components, m.view.Target())
	}
	for _, node := range m.view.Nodes {
		if (!kube.NodeReady(node) || m.view.Behind(node, m.view.Target())) && m.answersAtEnd(node) {
			for _, fault := range cluster.NodeFaults(node, m.view.Target()) {
				faults = append(faults, words.About(node.Name, fault))
			}
		}
	}
	return faults
}

// failSkipped keeps a run with a skipped node from reporting success.
func (m *machine) failSkipped(nodes []string, why string) Outcome {
	return Failed(v1alpha1.ReasonNodesSkipped, "skipped and unfinished: %s; %s. Take them up with: nodegate retry %s. Or end here with: nodegate abort %[3]s",
		words.Sorted(nodes), why, m.run.Name)
}

// achievement says what the run did, and names each node that it did not do.
func (m *machine) achievement() string {
	return strings.Join(append([]string{m.workDone()}, m.exceptions()...), "; ")
}

func (m *machine) workDone() string {
	switch finished := cluster.NodeSet(m.status.Done).Size(); {
	case m.run.Spec.Version != "":
		return fmt.Sprintf("finished at %s after work on %s", m.view.Target(), words.Count(finished, "node"))
	case finished > 0:
		return "rebooted " + words.Count(finished, "node")
	case len(m.run.Spec.Skip) > 0 || m.status.Deferred != "":
		return "no node is left to reboot"
	}
	return "no node needed a reboot"
}

func (m *machine) exceptions() (parts []string) {
	var older, dead, held, deferred, undrained []string
	present := 0
	for _, node := range m.view.Nodes {
		switch {
		case cluster.NodeSet(m.status.Done).Has(node.UID):
			present++
		case cluster.NodeSet(m.status.Deferred).Has(node.UID) && cluster.NameSet(m.status.TriedAgain).Has(node.Name):
			undrained = append(undrained, node.Name)
		case cluster.NodeSet(m.status.Deferred).Has(node.UID) && m.preview(node).ClaimedBy() != "":
			held = append(held, node.Name)
		case cluster.NodeSet(m.status.Deferred).Has(node.UID):
			deferred = append(deferred, node.Name)
		case m.view.Selects(node) && runstate.IsDeadAndIgnored(node):
			dead = append(dead, node.Name)
		case m.view.Behind(node, m.view.Target()):
			older = append(older, node.Name)
		}
	}
	if finished := cluster.NodeSet(m.status.Done).Size(); present < finished {
		parts = append(parts, fmt.Sprintf("%d of them since removed from the cluster", finished-present))
	}
	name := func(what string, nodes []string) {
		if len(nodes) > 0 {
			parts = append(parts, what+": "+words.Sorted(nodes))
		}
	}
	name("older, and outside spec.nodes", older)
	name("not rebooted, being held by others", held)
	name("left for the next run, as status.notes says", deferred)
	name("left, as they could not be drained", undrained)
	name(runstate.DeadAndIgnored, dead)
	for _, skip := range m.run.Spec.Skip {
		if m.view.NodeNamed(skip.Node) != nil {
			parts = append(parts, skip.Node+" was skipped, but needs no further work")
		}
	}
	return parts
}
