package drain

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/nodegate/nodegate/drain/internal/placement"
	"github.com/nodegate/nodegate/internal/kube"
)

// Where workloads compete for the last room, chance would decide which of them goes down. So those
// leave first, one at a time, in the order that the forecast played. The line is kept on the Node.

const (
	lineAnnotation = "nodegate.dev/drain-line"
	// turnTime is how long a workload may hold up the others, once none of its pods is shutting down.
	turnTime = time.Minute
)

type line struct {
	// Since is when the first one's turn began.
	Since     time.Time `json:"since"`
	Workloads []inLine  `json:"workloads,omitempty"`
}

type inLine struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	// Pods is how many it has off the node once those that leave are replaced. It is counted when its turn begins.
	Pods int32 `json:"pods,omitempty"`
}

func (w inLine) has(pod *corev1.Pod) bool {
	return workloadKey(pod) == placement.Workload{Namespace: w.Namespace, Kind: w.Kind, Name: w.Name}
}

// isUnreplaced is true of a pod that has to go, until its controller makes another.
func (p plan) isUnreplaced() bool {
	return p.remains() && (isActive(p.pod) && !isDetached(p.pod) || isReplacedLater(p.pod))
}

// lineOf is nil unless the drain that began then has formed one.
func lineOf(node *corev1.Node, began time.Time) *line {
	var l line
	if json.Unmarshal([]byte(node.Annotations[lineAnnotation]), &l) != nil || l.Since.Before(began) {
		return nil
	}
	return &l
}

// paceOf lets a pod lead if nothing would keep the others waiting for it.
func paceOf(p plan, plans []plan) placement.Pace {
	switch {
	case p.surges():
		return placement.AnyTime
	case !isActive(p.pod):
		return placement.Underway
	case p.State != Evicting && p.step != stepKeepServing, isCritical(p.pod), p.goesLast, !isReplica(p.pod):
		return placement.AfterLine
	}
	for _, pdb := range p.pdbs {
		if countFunc(plans, func(other plan) bool { return slices.Contains(other.pdbs, pdb) }) > pdb.Status.DisruptionsAllowed-p.missingHealthy {
			return placement.AfterLine
		}
	}
	return placement.MayLead
}

// holdForLine keeps every pod but those of the workload whose turn it is.
func (d *drainer) holdForLine(ctx context.Context, node *corev1.Node, plans []plan) (err error) {
	if slices.ContainsFunc(plans, func(p plan) bool { return p.State == Blocked }) {
		return nil
	}
	d.line = cmp.Or(d.line, lineOf(node, d.opts.Started))
	current := d.line
	if current == nil {
		if current, err = d.formLine(ctx, plans); current == nil {
			return err
		}
	}
	if err := d.advanceLine(ctx, *current, plans); err != nil || len(d.line.Workloads) == 0 {
		return err
	}
	first := d.line.Workloads[0]
	for i, p := range plans {
		if p.isUnreplaced() && isActive(p.pod) && !p.surges() && !first.has(p.pod) {
			plans[i] = p.held(ReasonHeld, "stays while room is short, until "+first.Kind+" "+first.Name+" has been placed")
			plans[i].reviewAt = time.Now().Add(turnTime / 4)
		}
	}
	return nil
}

// formLine forecasts the rest of the drain. It returns nil if there is no call for that.
func (d *drainer) formLine(ctx context.Context, plans []plan) (*line, error) {
	leaving := sets.New[placement.Workload]()
	for _, p := range plans {
		if p.isUnreplaced() {
			leaving.Insert(workloadKey(p.pod))
		}
	}
	mayLead := func(p plan) bool { return p.isUnreplaced() && paceOf(p, plans) >= placement.MayLead }
	if leaving.Len() < 2 || !slices.ContainsFunc(plans, mayLead) {
		return nil, nil //nolint:nilnil // Nobody competes.
	}
	if nodes, err := liveReader(d.client).nodes(ctx, placement.MostNodesForLine+1); kube.IsUnauthorized(err) || len(nodes) > placement.MostNodesForLine {
		return &line{Since: time.Now().UTC()}, nil
	} else if err != nil {
		return nil, err
	}
	f := newForecaster(ctx, d.client, Series{Turns: [][]string{{d.node}}}, Options{})
	defer f.survey.stop()
	f.nodes[0].describe(ctx, d, plans)
	f.addImpacts(ctx)
	if err := f.survey.err; err != nil && !kube.IsUnauthorized(err) {
		return nil, err
	}
	return &line{Since: time.Now().UTC(), Workloads: f.nodes[0].line.Workloads}, nil
}

// lineFrom has the workloads to which a forecast gave a place.
func lineFrom(outcomes map[placement.Workload]placement.Outcome) *line {
	l := &line{}
	for _, w := range slices.SortedFunc(maps.Keys(outcomes), func(a, b placement.Workload) int { return outcomes[a].PlaceInLine - outcomes[b].PlaceInLine }) {
		if outcomes[w].PlaceInLine > 0 {
			l.Workloads = append(l.Workloads, inLine{Namespace: w.Namespace, Kind: w.Kind, Name: w.Name})
		}
	}
	return l
}

// advanceLine ends each turn that is over, and begins the next.
func (d *drainer) advanceLine(ctx context.Context, l line, plans []plan) error {
	l.Workloads = slices.Clone(l.Workloads)
	for ; len(l.Workloads) > 0; l.Workloads = l.Workloads[1:] {
		if goesOn, err := d.followTurn(ctx, &l, plans); err != nil {
			return err
		} else if goesOn {
			break
		}
	}
	return d.saveLine(ctx, l)
}

// followTurn is true until the scheduler has judged every replacement of the first workload's pods, or its time is up.
func (d *drainer) followTurn(ctx context.Context, l *line, plans []plan) (bool, error) {
	first, now := &l.Workloads[0], time.Now().UTC()
	pods, err := d.read.podsSelected(ctx, first.Namespace, &metav1.LabelSelector{})
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return !first.has(pod) || !isActive(pod) || isDetached(pod) || pod.Spec.NodeName == d.node
	})
	replicas, replicasErr := d.read.replicasOf(ctx, *first)
	unreplaced := slices.DeleteFunc(slices.Clone(plans), func(p plan) bool { return !p.isUnreplaced() || !first.has(p.pod) })
	switch {
	case first.Pods == 0:
		l.Since, first.Pods = now, int32(len(pods)+len(unreplaced))
	case now.Sub(l.Since) > turnTime/2 && slices.ContainsFunc(unreplaced, func(p plan) bool { return isReplacedLater(p.pod) }):
		l.Since = now
	}
	awaited := len(unreplaced) > 0 || countFunc(pods, isJudged) < min(first.Pods, replicas)
	return awaited && now.Sub(l.Since) < turnTime, cmp.Or(err, replicasErr)
}

// replicasOf is how many pods a workload wants now: none once it is deleted, and any number if that cannot be told.
func (r *reader) replicasOf(ctx context.Context, w inLine) (replicas int32, err error) {
	switch w.Kind {
	case "Deployment":
		var deployment *appsv1.Deployment
		if deployment, err = r.deployment(ctx, w.Namespace, w.Name); deployment != nil {
			replicas = ptr.Deref(deployment.Spec.Replicas, 1)
		}
	case "StatefulSet":
		var set *appsv1.StatefulSet
		if set, err = r.statefulSet(ctx, w.Namespace, w.Name); set != nil {
			replicas = ptr.Deref(set.Spec.Replicas, 1)
		}
	default:
		replicas = math.MaxInt32
	}
	if kube.IsUnauthorized(err) {
		return math.MaxInt32, nil
	}
	return replicas, err
}

// isJudged is true once the scheduler has found the pod a node, or has said that there is none.
func isJudged(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" || kube.PodCondition(pod, corev1.PodScheduled).Status == corev1.ConditionFalse
}

// saveLine keeps an empty line too, so that the next pass does not form another. Whoever may not write it keeps it in memory.
func (d *drainer) saveLine(ctx context.Context, l line) error {
	if d.line != nil && l.Since.Equal(d.line.Since) && slices.Equal(l.Workloads, d.line.Workloads) {
		return nil
	}
	text, _ := json.Marshal(l) // Its fields all have a JSON form.
	err := patchNode(ctx, d.client, d.node, notesManager, func(node *corev1.Node) *patch { return annotate(node, lineAnnotation, new(string(text))) })
	if err != nil && !kube.IsUnauthorized(err) && !kube.IsDenial(err) {
		return fmt.Errorf("noting on %s which workload leaves next: %w", d.node, err)
	}
	d.line = &l
	return nil
}
