package upgrader

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
)

// The pools that every run has, first and last.
const (
	controlPlanePool = "control-plane"
	lastPool         = "other-workers"
)

// mostActive bounds the status, which holds an entry for each active node.
const mostActive = 50

type pool struct {
	v1alpha1.Pool

	selector labels.Selector
}

func poolsOf(spec *v1alpha1.ClusterUpgradeSpec) []pool {
	var pools []pool
	for _, p := range append(slices.Clone(spec.Pools), v1alpha1.Pool{Name: lastPool}) {
		p.Order = cmp.Or(p.Order, defaultOrder(spec))
		pools = append(pools, pool{Pool: p, selector: selectorOf(&p.Selector)})
	}
	return pools
}

func defaultOrder(spec *v1alpha1.ClusterUpgradeSpec) v1alpha1.NodeOrder {
	if spec.Executor.Replace != nil {
		return v1alpha1.OrderByAge
	}
	return v1alpha1.OrderByName
}

func (f *fleet) poolOf(node *corev1.Node) string {
	if gates.IsControlPlane(node) {
		return controlPlanePool
	}
	i := slices.IndexFunc(f.pools, func(p pool) bool { return p.selector.Matches(labels.Set(node.Labels)) })
	return f.pools[i].Name
}

// members picks a pool's nodes out of nodes, in the order in which they are worked on.
func (f *fleet) members(name string, order v1alpha1.NodeOrder, nodes []*corev1.Node) []*corev1.Node {
	members := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return f.poolOf(node) != name })
	if order == v1alpha1.OrderByAge {
		slices.SortStableFunc(members, func(a, b *corev1.Node) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	}
	return members
}

// inOrder sorts nodes as the run will take them.
func (f *fleet) inOrder(nodes []*corev1.Node) []*corev1.Node {
	ordered := f.members(controlPlanePool, defaultOrder(&f.run.Spec), nodes)
	for _, p := range f.pools {
		ordered = append(ordered, f.members(p.Name, p.Order, nodes)...)
	}
	return ordered
}

// limit is how many of the pool's nodes may be active at once.
func (p pool) limit(f *fleet) int {
	if p.MaxUnavailable == nil {
		return 1
	}
	size := len(f.members(p.Name, v1alpha1.OrderByName, f.nodes))
	limit, _ := intstr.GetScaledValueFromIntOrPercent(p.MaxUnavailable, size, false) // The CRD has checked it.
	return min(max(limit, 1), mostActive)
}

// workOnPool takes the pool's nodes through their steps. A node that joins a pool
// after its turn is found by postflight, which sends the run round again.
func (t *task) workOnPool(ctx context.Context, p pool) (outcome, error) {
	waiting := t.waiting()
	if slices.ContainsFunc(waiting, gates.IsControlPlane) {
		if len(t.run.Status.Active) > 0 {
			return busy("finishing the workers under way before a control-plane node that has joined"), nil
		}
		return jump(stepControlPlane), nil
	}
	// The taint is a help only, so something that keeps taking it off must not hold the run.
	if more, err := t.taintOutdated(ctx, waiting); (more || err != nil) && t.left(time.Minute) > 0 {
		return busy("tainting the nodes that are still to be upgraded").within(quickPoll / 10), err
	}
	return t.startNext(p.Name, t.members(p.Name, p.Order, waiting), p.limit(&t.fleet)), nil
}

func (t *task) soakPool(_ context.Context, p pool) (outcome, error) {
	length := p.Soak.Or(0)
	if left := t.left(length); left > 0 && len(t.waiting()) > 0 {
		return held(v1alpha1.ReasonWindowOrSoak, "pool %s soaks until %s", p.Name, formatTime(t.at.Since.Add(length))).within(left), nil
	}
	return done, nil
}

func (t *task) approvePool(_ context.Context, p pool) (outcome, error) {
	// Each minor of a chain is approved for itself.
	approval := p.Name
	if t.target() != "" {
		approval += "/" + t.target()
	}
	if slices.Contains(t.run.Spec.Approved, approval) || len(t.waiting()) == 0 {
		return done, nil
	}
	t.run.Status.AwaitingApproval = approval
	return held(v1alpha1.ReasonAwaitingApproval, "pool %s is done; approve the next with: nodegate resume %s", p.Name, t.run.Name), nil
}
