package upgrader

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/words"
)

// postflight judges the hop by the cluster as it is now, not by what the steps reported.
func (t *task) postflight(ctx context.Context) (outcome, error) {
	if err := t.readControlPlane(ctx); err != nil {
		return outcome{}, err
	}
	if len(t.waiting()) > 0 {
		return jump(stepControlPlane), nil
	}
	if left := t.skippedAndUnfinished(); len(left) > 0 {
		return t.failSkipped(left, "everything else is done"), nil
	}
	if faults := t.clusterFaults(); len(faults) > 0 {
		return busy("%s", some(faults)).within(2 * quickPoll), nil
	}
	return done, nil
}

// answersAtEnd picks the nodes that must be well when a hop ends. At the end of the run those are all that it covers.
func (f *fleet) answersAtEnd(node *corev1.Node) bool {
	return (onLastHop(f.run) && f.covers(node) && !beingRemoved(node)) || nodeSet(f.run.Status.Done).has(node.UID)
}

func (f *fleet) skippedAndUnfinished() []string {
	names := sets.New(nodeNames(f.unfinished())...).Insert(activeNames(f.run.Status.Unverified)...)
	for _, skip := range f.run.Spec.Skip {
		node := f.nodeNamed(skip.Node)
		lost := node == nil && slices.Contains(answeredFor(&f.run.Status), skip.Node)
		if lost || (node != nil && f.answersAtEnd(node) && !isReady(node)) {
			names.Insert(skip.Node)
		}
	}
	return sets.List(names)
}

func (f *fleet) clusterFaults() []string {
	var faults []string
	if f.run.Status.Done != "" || f.run.Spec.Version != "" {
		faults = componentFaults(f.components, f.target())
	}
	for _, node := range f.nodes {
		if (!isReady(node) || f.behind(node, f.target())) && f.answersAtEnd(node) {
			for _, fault := range nodeFaults(node, f.target()) {
				faults = append(faults, about(node.Name, fault))
			}
		}
	}
	return faults
}

// failSkipped keeps a run with a skipped node from reporting success.
func (t *task) failSkipped(nodes []string, why string) outcome {
	return failed(v1alpha1.ReasonNodesSkipped, "skipped and unfinished: %s; %s. Take them up with: nodegate retry %s. Or end here with: nodegate abort %[3]s",
		some(nodes), why, t.run.Name)
}

func (t *task) nextHop(context.Context) (outcome, error) {
	status := &t.run.Status
	status.Hop++
	// Nodes stay done if they were ahead when the run went back for one that lags.
	finished := nodeSet(status.Done)
	status.Done, status.LastPool = "", ""
	for _, node := range t.nodes {
		if !t.behind(node, t.target()) && finished.has(node.UID) {
			status.Done = nodeSet(status.Done).with(node.UID)
		}
	}
	return jump(stepControlPlane), nil
}

// succeed repeats postflight on Nodes read past the cache, and after the last hooks.
func (t *task) succeed(ctx context.Context) (outcome, error) {
	if t.run.Spec.PlanOnly {
		return t.end(v1alpha1.PhaseSucceeded, v1alpha1.ReasonPlanned, "planned; nothing was changed"), nil
	}
	look := (*task).postflight
	if out, err := t.firstObjection(ctx, look, (*task).readNodesLive, look, (*task).noneLost); err != nil || out.result != resultDone {
		if out.result == resultJump && hasHooks(&t.run.Spec, v1alpha1.AfterRun) {
			// What those hooks took down is set up again for the node that has joined.
			out.next = string(v1alpha1.BeforeRun)
		}
		return out, err
	}
	return t.end(v1alpha1.PhaseSucceeded, v1alpha1.ReasonSucceeded, t.achievement()), nil
}

func (t *task) readNodesLive(ctx context.Context) (outcome, error) {
	var nodes []corev1.Node
	err := t.eachLiveNode(ctx, func(node *corev1.Node) {
		// Only what postflight reads is kept, since 5,000 whole Nodes would not fit.
		node.Annotations, node.ManagedFields = nil, nil
		node.Status = corev1.NodeStatus{Conditions: node.Status.Conditions, NodeInfo: node.Status.NodeInfo}
		nodes = append(nodes, *node)
	})
	if err == nil {
		t.fleet = newFleet(t.run, nodes)
	}
	return done, err
}

func (f *fleet) achievement() string {
	finished := nodeSet(f.run.Status.Done).size()
	var parts []string
	switch {
	case f.run.Spec.Version == "" && finished == 0 && (len(f.run.Spec.Skip) > 0 || f.run.Status.Deferred != ""):
		parts = []string{"no node is left to reboot"}
	case f.run.Spec.Version == "" && finished == 0:
		parts = []string{"no node needed a reboot"}
	case f.run.Spec.Version == "":
		parts = []string{"rebooted " + words.Count(finished, "node")}
	default:
		parts = []string{fmt.Sprintf("finished at %s after work on %s", f.target(), words.Count(finished, "node"))}
	}
	var older, dead, deferred []string
	present := 0
	for _, node := range f.nodes {
		switch {
		case nodeSet(f.run.Status.Done).has(node.UID):
			present++
		case nodeSet(f.run.Status.Deferred).has(node.UID):
			deferred = append(deferred, node.Name)
		case f.selects(node) && isDeadAndIgnored(node):
			dead = append(dead, node.Name)
		case f.behind(node, f.target()):
			older = append(older, node.Name)
		}
	}
	if present < finished {
		parts = append(parts, fmt.Sprintf("%d of them since removed from the cluster", finished-present))
	}
	if len(older) > 0 {
		parts = append(parts, "older, and outside spec.nodes: "+some(older))
	}
	if len(deferred) > 0 {
		parts = append(parts, "not rebooted, being held by others: "+some(deferred))
	}
	if len(dead) > 0 {
		parts = append(parts, "left out, being not Ready and labelled "+gates.IgnoreLabel+": "+some(dead))
	}
	for _, skip := range f.run.Spec.Skip {
		if f.nodeNamed(skip.Node) != nil {
			parts = append(parts, skip.Node+" was skipped, but needs no further work")
		}
	}
	return strings.Join(parts, "; ")
}
