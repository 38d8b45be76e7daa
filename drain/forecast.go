package drain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/nodegate/nodegate/drain/internal/placement"
	"github.com/nodegate/nodegate/internal/words"
)

// Forecast says what a drain of the node would do now, and the [Impact] of that. It changes
// nothing, and the node need not be cordoned. Result.Remaining lists the pods that would have
// to go, and Result.In(Blocked) those that opts cannot move.
func Forecast(ctx context.Context, client kubernetes.Interface, node string, opts Options) (Result, error) {
	results, err := ForecastSeries(ctx, client, Series{Turns: [][]string{{node}}}, opts)
	return results[0], err
}

// Series is the maintenance of several nodes.
type Series struct {
	// Turns are in order. The nodes of one turn are out together, and are back before the next.
	Turns [][]string
	// Steered is set if pods prefer the nodes that are finished.
	Steered bool
	// Replaced is set if no node comes back, and one like it joins before its drain.
	Replaced bool
}

// ForecastSeries is [Forecast] for each node of a series, in order. It reads the cluster once.
// A node's result also has the pods that an earlier turn will most likely put there, under their present names.
// One of several nodes that has been deleted has no pods.
func ForecastSeries(ctx context.Context, client kubernetes.Interface, series Series, opts Options) ([]Result, error) {
	f := newForecaster(ctx, client, series, opts)
	defer f.survey.stop()
	return f.finish(ctx, inParallel(ctx, f.nodes, func(node *nodeForecast) error {
		d, err := newDrainer(client, node.Node, opts)
		if err != nil {
			return err
		}
		if err = node.read(ctx, d); apierrors.IsNotFound(err) && len(f.nodes) > 1 {
			return nil
		}
		return err
	}))
}

// forecaster makes the plans of some nodes while it surveys the rest of the cluster.
type forecaster struct {
	series Series
	nodes  []*nodeForecast
	survey *survey
	// evicted counts each workload's evictions in the turns so far.
	evicted map[placement.Workload]int
}

// nodeForecast is a node's result, and its pods as the scheduler sees them.
type nodeForecast struct {
	Result
	leaving []*placement.Pod
	leavers map[*placement.Pod]*leaver
	staying []*corev1.Pod
	line    *line
}

func newForecaster(ctx context.Context, client kubernetes.Interface, series Series, opts Options) *forecaster {
	f, names := &forecaster{series: series, evicted: map[placement.Workload]int{}}, slices.Concat(series.Turns...)
	for _, name := range names {
		f.nodes = append(f.nodes, &nodeForecast{Result: Result{Node: name}, leavers: map[*placement.Pod]*leaver{}})
	}
	if !opts.SkipImpact {
		f.survey = startSurvey(ctx, client, names)
	}
	return f
}

func (n *nodeForecast) read(ctx context.Context, d *drainer) error {
	node, err := d.read.node(ctx, d.node)
	if err != nil {
		return err
	}
	plans, err := d.planPods(ctx, node)
	if err != nil {
		return err
	}
	if n.Result, err = d.conclude(ctx, plans); err != nil {
		return err
	}
	if i := slices.IndexFunc(plans, func(p plan) bool { return p.Reason == ReasonDaemonSet }); i >= 0 && d.opts.RefuseDaemonSets {
		return fmt.Errorf("%s, and --ignore-daemonsets is false", plans[i].Verdict)
	}
	if !d.opts.SkipImpact {
		n.describe(ctx, d, plans)
	}
	return nil
}

// describe sorts the node's pods into those that stay and those that leave.
func (n *nodeForecast) describe(ctx context.Context, d *drainer, plans []plan) {
	for _, p := range plans {
		if !p.remains() || !isActive(p.pod) && !isReplacedLater(p.pod) || p.pod.Annotations[RuleAnnotation] == ruleWaitCompleted {
			n.staying = append(n.staying, p.pod)
			continue
		}
		pod := placement.NewPod(p.pod, workloadKey(p.pod))
		if pod.Workload.Kind == "StatefulSet" && d.keepsDeletedPods {
			pod.Stranded = "its node is not Ready, and no replacement is made until that returns or has the taint " + corev1.TaintNodeOutOfService
		}
		n.leaving, n.leavers[pod] = append(n.leaving, pod), d.leaverOf(ctx, p, plans, pod)
	}
}

// finish gives each verdict its impact, unless the plans could not be made.
func (f *forecaster) finish(ctx context.Context, err error) ([]Result, error) {
	if err == nil && f.survey != nil {
		f.addImpacts(ctx)
	}
	results := make([]Result, len(f.nodes))
	for i, node := range f.nodes {
		results[i] = node.Result
	}
	return results, err
}

func (f *forecaster) addImpacts(ctx context.Context) {
	leavers := map[*placement.Pod]*leaver{}
	for _, node := range f.nodes {
		maps.Copy(leavers, node.leavers)
	}
	cluster := placement.NewCluster()
	if len(leavers) > 0 {
		cluster = f.completeSurvey(ctx, leavers)
	}
	nodes := f.nodes
	for _, turn := range f.series.Turns {
		f.play(cluster, turn, nodes[:len(turn)], leavers)
		nodes = nodes[len(turn):]
	}
}

// completeSurvey notes on each leaver what could not be read about it.
func (f *forecaster) completeSurvey(ctx context.Context, leavers map[*placement.Pod]*leaver) *placement.Cluster {
	cluster, err := f.survey.complete(ctx, f.nodes)
	var volumesErr error
	if err == nil && cluster.NeedsVolumes() {
		volumesErr = f.survey.readVolumes(ctx)
	}
	for pod, l := range leavers {
		if err != nil || volumesErr != nil && pod.HasClaims() {
			l.unknown = notKnown(cmp.Or(err, volumesErr))
		}
		l.doubt = cmp.Or(l.doubt, cluster.UnmodelledVolume(pod))
		pod.Bridged = l.canSurge || budgetKeepsOne(l.budgetWants, l.budgetHas, cluster.ReadyPods(pod.Workload))
	}
	return cluster
}

// play takes the cluster through one turn.
func (f *forecaster) play(cluster *placement.Cluster, turn []string, nodes []*nodeForecast, leavers map[*placement.Pod]*leaver) {
	for _, node := range nodes {
		for _, pod := range cluster.MovableOn(node.Node) {
			if l := leavers[pod]; l != nil && node.leavers[pod] == nil {
				arrival := Verdict{Namespace: l.Namespace, Name: l.Name, UID: l.UID, Workload: l.Workload, State: Evicting, Message: "will have moved here"}
				node.Pods, node.leaving = append(node.Pods, arrival), append(node.leaving, pod)
			}
		}
		if f.series.Replaced {
			cluster.AddReplacement(node.Node)
		}
	}
	outcomes := cluster.Drain(turn...)
	for workload, outcome := range outcomes {
		f.evicted[workload] += outcome.Leaving
	}
	for pod, l := range leavers {
		if l.lost == "" && f.evicted[pod.Workload] > l.job.evictions {
			l.lost, pod.Ends = l.job.exceeded(pod.Workload.Name), true
		}
	}
	for _, node := range nodes {
		node.setImpacts(outcomes, leavers)
		node.line = lineFrom(outcomes)
	}
	if !f.series.Replaced {
		cluster.Return(f.series.Steered, turn...)
	}
}

func (n *nodeForecast) setImpacts(outcomes map[placement.Workload]placement.Outcome, leavers map[*placement.Pod]*leaver) {
	byUID := map[types.UID]*placement.Pod{}
	for _, pod := range n.leaving {
		byUID[leavers[pod].UID] = pod
	}
	for i := range n.Pods {
		verdict := &n.Pods[i]
		verdict.Impact = ImpactNone
		if pod := byUID[verdict.UID]; pod != nil {
			verdict.Impact, verdict.ImpactReason = impactOf(leavers[pod], outcomes[pod.Workload])
			verdict.ImpactReason = words.Truncate(verdict.ImpactReason, 600)
		}
	}
	n.sort()
}
