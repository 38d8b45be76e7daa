package upgrader

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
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
	if left := t.unfinished(); len(left) > 0 {
		return t.failSkipped(left, "everything else is done"), nil
	}
	finished := nodeSet(t.run.Status.Done)
	var faults []string
	if finished.size() > 0 || t.run.Spec.Version != "" {
		faults = t.componentFaults("")
	}
	for _, node := range t.nodes {
		if finished.has(node.UID) {
			for _, fault := range nodeFaults(node, &v1alpha1.ActiveNode{}, t.target()) {
				faults = append(faults, about(node.Name, fault))
			}
		}
	}
	if len(faults) > 0 {
		return busy("%s", some(faults)).within(2 * quickPoll), nil
	}
	return done, nil
}

// failSkipped keeps a run with a skipped node from reporting success.
func (t *task) failSkipped(nodes []*corev1.Node, why string) outcome {
	return failed(v1alpha1.ReasonNodesSkipped, "skipped and unfinished: %s; %s. Take them up with: nodegate retry %s. Or end here with: nodegate abort %[3]s",
		some(nodeNames(nodes)), why, t.run.Name)
}

func (t *task) nextHop(context.Context) (outcome, error) {
	status := &t.run.Status
	status.Hop++
	status.Done, status.LastPool = "", ""
	return jump(stepControlPlane), nil
}

func (t *task) succeed(context.Context) (outcome, error) {
	if t.run.Spec.PlanOnly {
		return t.end(v1alpha1.PhaseSucceeded, v1alpha1.ReasonPlanned, "planned; nothing was changed"), nil
	}
	return t.end(v1alpha1.PhaseSucceeded, v1alpha1.ReasonSucceeded, t.achievement()), nil
}

func (f *fleet) achievement() string {
	finished := nodeSet(f.run.Status.Done).size()
	var parts []string
	switch {
	case f.run.Spec.Version == "" && finished == 0:
		parts = []string{"no node needed a reboot"}
	case f.run.Spec.Version == "":
		parts = []string{"rebooted " + words.Count(finished, "node")}
	default:
		parts = []string{fmt.Sprintf("finished at %s after work on %s", f.target(), words.Count(finished, "node"))}
	}
	leftOut := slices.DeleteFunc(slices.Clone(f.nodes), func(node *corev1.Node) bool { return !f.behind(node, f.target()) })
	if len(leftOut) > 0 {
		parts = append(parts, "older, and outside spec.nodes: "+some(nodeNames(leftOut)))
	}
	for _, skip := range f.run.Spec.Skip {
		if f.nodeNamed(skip.Node) != nil {
			parts = append(parts, skip.Node+" was skipped, but needs no further work")
		}
	}
	return strings.Join(parts, "; ")
}
