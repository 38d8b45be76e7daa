package drain

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/nodegate/nodegate/internal/kube"
)

const noOtherNodeRemedy = "let another node take them, or relax the budget; if an autoscaler will add a node, annotate their workload " +
	OnBlockedAnnotation + "=wait"

// sampleOfNodes is enough to find a place for most pods, without listing a large cluster.
const sampleOfNodes = 50

// tie says why a pod's replacement could not start on another node. The zero value is no tie.
type tie struct {
	cause     string
	temporary bool // a node that is out of service could take it
}

// pinningRule names what in the pod's own spec keeps its replacement on its node.
func pinningRule(pod *corev1.Pod) string {
	if kube.LastWrite(pod, "nodeName") != nil || namesOnly(&pod.Spec, pod.Spec.NodeName) {
		return "it asks for this node by name"
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		for _, term := range affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			if term.TopologyKey == corev1.LabelHostname && matches(term.LabelSelector, pod.Labels) {
				return "its pod affinity keeps its replicas on one node"
			}
		}
	}
	return ""
}

// tieAmong goes by selectors, taints and volumes. Whether a node has room is left to the scheduler.
func tieAmong(nodes []*corev1.Node, pod *corev1.Pod, volumes []*corev1.NodeSelector) tie {
	result := tie{cause: "no other node suits its selector, tolerations and volumes"}
	selects := selectorOf(&pod.Spec)
	for _, node := range nodes {
		// The taints that Kubernetes sets and lifts by itself, which a DaemonSet tolerates, reserve no node.
		reserved := !kube.DaemonTolerates(&pod.Spec, node)
		if node.Name == pod.Spec.NodeName || !selects(node) || !reaches(node, volumes) || reserved {
			continue
		}
		if admits(node, &pod.Spec) {
			return tie{}
		}
		result = tie{cause: "the other nodes that suit it, such as " + node.Name + ", are out of service", temporary: true}
	}
	return result
}

func reaches(node *corev1.Node, volumes []*corev1.NodeSelector) bool {
	return !slices.ContainsFunc(volumes, func(required *corev1.NodeSelector) bool {
		matches, err := schedulinghelpers.MatchNodeSelectorTerms(node, required)
		return err == nil && !matches
	})
}

func (r *reader) tieOf(ctx context.Context, pod *corev1.Pod) (tie, error) {
	if ownerOf(pod) == nil {
		return tie{cause: "no controller would recreate it"}, nil
	}
	if rule := pinningRule(pod); rule != "" {
		return tie{cause: rule}, nil
	}
	volumes, err := r.volumeAffinities(ctx, pod)
	if err != nil {
		return tie{}, err
	}
	nodes, err := r.nodes(ctx, sampleOfNodes)
	if t := tieAmong(nodes, pod, volumes); err != nil || t == (tie{}) || len(nodes) < sampleOfNodes {
		return t, err
	}
	nodes, err = r.nodes(ctx, 0)
	return tieAmong(nodes, pod, volumes), err
}

// tiedPlan is the plan of a pod that, once evicted, stays down or comes back.
type tiedPlan struct {
	*plan
	tie
}

// evaluateTies finds the PDBs that allow an eviction now, but would not allow the last one.
func evaluateTies(ctx context.Context, r *reader, plans []plan) error {
	groups := map[*policyv1.PodDisruptionBudget][]*plan{}
	for i, p := range plans {
		if len(p.pdbs) == 1 && p.State != Blocked && p.State != Skipped && !p.returned && isActive(p.pod) && !isDetached(p.pod) {
			groups[p.pdbs[0]] = append(groups[p.pdbs[0]], &plans[i])
		}
	}
	for _, group := range groups {
		if (len(group) == 1 && !ignoresCordon(group[0].pod)) || !slices.ContainsFunc(group, func(p *plan) bool { return isReady(p.pod) }) {
			continue
		}
		tied, spare, err := r.tiedIn(ctx, group)
		if err != nil {
			return err
		}
		evaluateTied(tied, len(group), spare)
	}
	return nil
}

// tiedIn also returns how many pods the group's PDB can spare. It leaves out the pods
// of operators, which may lift the PDB when they see the cordon, and those whose owners ask us to wait.
func (r *reader) tiedIn(ctx context.Context, group []*plan) (tied []tiedPlan, spare int32, err error) {
	for _, p := range group {
		t, err := r.tieOf(ctx, p.pod)
		if err != nil {
			return nil, 0, err
		}
		if t == (tie{}) {
			continue
		}
		c, err := r.pdbConflict(ctx, *p)
		if err != nil {
			return nil, 0, err
		}
		if c.operator() == "" && !c.selectsRole() && !c.asksToWait() && (c.own.replicas != nil || ownerOf(p.pod) == nil) {
			tied, spare = append(tied, tiedPlan{p, t}), c.spare()
		}
	}
	return tied, spare, nil
}

// evaluateTied gives verdicts to the tied pods among the total that one PDB has on the node.
func evaluateTied(tied []tiedPlan, total int, spare int32) {
	// A surge disturbs nothing, so it may find out whether a node is added for it.
	goes := slices.ContainsFunc(tied, func(t tiedPlan) bool {
		return t.State == Evicting || t.State == Deleting || t.Reason == ReasonUnhealthy
	})
	limit := max(spare, 1) // A delete gets one pod past a PDB that spares none.
	lasting := countFunc(tied, func(t tiedPlan) bool { return !t.temporary })
	for _, t := range tied {
		message := fmt.Sprintf("%s; %d pods under budget %s cannot move, and it spares %d", t.cause, len(tied), t.Budgets[0], max(spare, 0))
		switch {
		case !t.temporary && isReplica(t.pod) && ignoresCordon(t.pod) && lasting > spare:
			*t.plan = t.is(Blocked, ReasonComesBack, "would come back in spite of the cordon, as "+t.cause, comesBackRemedy)
		case goes && lasting > limit && !t.temporary:
			*t.plan = t.is(Blocked, ReasonNoOtherNode, message, noOtherNodeRemedy)
		case goes && len(tied) > int(limit):
			*t.plan = t.held(ReasonNoOtherNode, message)
		default:
			t.goesLast = total > len(tied) && len(tied) >= int(spare)
		}
	}
}

// comesBackRemedy is for a pod whose replacement ignores the cordon.
const comesBackRemedy = "keep its workload from tolerating the cordon or naming the node, or annotate its pods " +
	RuleAnnotation + "=skip to let them go down with the node"

// evaluateReturned gives verdicts to the replicas that have come back to the node. Left there, they go down with it.
func evaluateReturned(ctx context.Context, r *reader, plans []plan, pdbs []*policyv1.PodDisruptionBudget, now time.Time) error {
	var returned []*corev1.Pod
	for _, p := range plans {
		if p.State == Skipped && p.Reason == ReasonComesBack && isReplica(p.pod) && isActive(p.pod) {
			returned = append(returned, p.pod)
		}
	}
	for i, p := range plans {
		// The watch of the workload's pods may lag, and a surge that was only given up would be tried again.
		if isSurging(p.pod) && slices.ContainsFunc(returned, func(pod *corev1.Pod) bool {
			return workloadKey(pod) == workloadKey(p.pod) && surgeOf(p.pod).isDefeatedBy(pod.Name)
		}) {
			plans[i] = cameBack(p, now)
		}
		if !slices.Contains(returned, p.pod) {
			continue
		}
		if p = p.under(pdbs); len(p.pdbs) == 0 {
			continue
		}
		c, err := r.pdbConflict(ctx, p)
		if err != nil {
			return err
		}
		desired, err := r.desiredUnder(ctx, p.pdbs[0])
		if err != nil {
			return err
		}
		p.returned = true
		plans[i] = c.evaluateReturnedPod(p, returned, desired)
	}
	return nil
}

// evaluateReturnedPod lets a pod stay only while its PDB is met by pods on other nodes.
func (c pdbConflict) evaluateReturnedPod(p plan, returned []*corev1.Pod, desired int32) plan {
	pdb := c.pdbs[0]
	staying := countFunc(returned, func(pod *corev1.Pod) bool {
		return pod.Namespace == pdb.Namespace && matches(pdb.Spec.Selector, pod.Labels)
	})
	elsewhere := countFunc(c.selected, func(pod *corev1.Pod) bool { return isReady(pod) && pod.Spec.NodeName != c.pod.Spec.NodeName })
	switch {
	case !c.computable() || staying > c.spare():
		return p.is(Blocked, ReasonComesBack, p.Message, comesBackRemedy)
	case elsewhere < desired:
		return p.is(Waiting, ReasonBudgetInUse, "has come back in spite of the cordon, and budget "+pdb.Name+" cannot spare it yet", "")
	}
	return p
}
