package cluster

import (
	"cmp"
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
	ControlPlanePool = "control-plane"
	LastPool         = "other-workers"
)

// MostActive bounds the status, which holds an entry for each active node.
const MostActive = 50

// Pool is one of spec.pools with its defaults, or the last pool.
type Pool struct {
	v1alpha1.Pool

	selector labels.Selector
}

func poolsOf(spec *v1alpha1.ClusterUpgradeSpec) []Pool {
	var pools []Pool
	for _, p := range append(slices.Clone(spec.Pools), v1alpha1.Pool{Name: LastPool}) {
		p.Order = cmp.Or(p.Order, defaultOrder(spec))
		pools = append(pools, Pool{Pool: p, selector: selectorOf(&p.Selector)})
	}
	return pools
}

func defaultOrder(spec *v1alpha1.ClusterUpgradeSpec) v1alpha1.NodeOrder {
	if spec.Executor.Replace != nil {
		return v1alpha1.OrderByAge
	}
	return v1alpha1.OrderByName
}

// IsCanary is true of a pool that must prove itself before the next begins.
func (p Pool) IsCanary() bool { return p.Approval || p.Soak != "" }

// PoolNamed also knows the control plane's, which has no settings.
func (v *View) PoolNamed(name string) Pool {
	if i := slices.IndexFunc(v.Pools, func(p Pool) bool { return p.Name == name }); i >= 0 {
		return v.Pools[i]
	}
	return Pool{Pool: v1alpha1.Pool{Name: name, Order: defaultOrder(&v.Run.Spec)}}
}

// PoolOf names the first pool that selects the node.
func (v *View) PoolOf(node *corev1.Node) string {
	if gates.IsControlPlane(node) {
		return ControlPlanePool
	}
	i := slices.IndexFunc(v.Pools, func(p Pool) bool { return p.selector.Matches(labels.Set(node.Labels)) })
	return v.Pools[i].Name
}

// Members picks a pool's nodes out of nodes, in the order in which they are worked on.
func (v *View) Members(name string, nodes []*corev1.Node) []*corev1.Node {
	members := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return v.PoolOf(node) != name })
	if v.PoolNamed(name).Order == v1alpha1.OrderByAge {
		slices.SortStableFunc(members, func(a, b *corev1.Node) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	}
	return members
}

// InOrder sorts nodes as the run will take them.
func (v *View) InOrder(nodes []*corev1.Node) []*corev1.Node {
	ordered := v.Members(ControlPlanePool, nodes)
	for _, p := range v.Pools {
		ordered = append(ordered, v.Members(p.Name, nodes)...)
	}
	return ordered
}

// Limit is how many of the pool's nodes may be active at once.
func (v *View) Limit(p Pool) int {
	if p.MaxUnavailable == nil {
		return 1
	}
	size := 0
	if p.MaxUnavailable.Type == intstr.String {
		size = len(v.Members(p.Name, v.Nodes))
	}
	limit, _ := intstr.GetScaledValueFromIntOrPercent(p.MaxUnavailable, size, false) // The CRD has checked it.
	return min(max(limit, 1), MostActive)
}

// Turns splits nodes that are in order into those that will be out together, as their pools and the policy's budgets allow.
func (v *View) Turns(nodes []*corev1.Node, now time.Time) (turns [][]string) {
	var turn []*corev1.Node
	for _, node := range nodes {
		if len(turn) > 0 && !v.mayJoin(turn, node, now) {
			turns, turn = append(turns, NodeNames(turn)), nil
		}
		turn = append(turn, node)
	}
	return append(turns, NodeNames(turn))
}

func (v *View) mayJoin(turn []*corev1.Node, node *corev1.Node, now time.Time) bool {
	if pool := v.PoolOf(node); v.PoolOf(turn[0]) != pool || len(turn) >= v.Limit(v.PoolNamed(pool)) {
		return false
	}
	request := v.Request(node)
	policy, snapshot, err := v.Gates(request.Node)
	if err != nil {
		return true
	}
	idle := *snapshot
	idle.Slots = nil
	return !slices.ContainsFunc(gates.Decide(policy, withSlots(&idle, turn), request, now).Gates, func(r gates.Result) bool { return r.Kind == "budget" && r.State == gates.Closed })
}
