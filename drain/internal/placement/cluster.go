// Package placement works out where the scheduler could put the pods that a drain moves.
//
// It models the scheduler's filters: what a pod must have. Which of several nodes it gets, and which
// pod comes first, nobody can know beforehand. So a drain is played many times, and the worst counts.
// Nothing here makes a request, and the same cluster always gives the same answer.
package placement

import (
	"hash/maphash"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodegate/nodegate/internal/kube"
)

// Cluster holds what the scheduler goes by, in a few dozen bytes for each pod that stays. Add the nodes first.
type Cluster struct {
	nodes  []*node
	byName map[string]*node
	// movable are the pods that have no node, or whose node may be drained.
	movable []*Pod
	// ending are shutting down. Their room comes free, but maybe too late for a surge.
	ending []*Pod

	seed       maphash.Seed
	groups     map[groupKey]*group
	byWorkload map[Workload][]*group
	// unreadyMembers names the settled pods of each StatefulSet that are not Ready.
	unreadyMembers map[Workload][]string

	volumes    map[claim]volume
	namespaces map[string]labels.Set
	// selectsNamespaces is set once a pod's affinity goes by their labels.
	selectsNamespaces bool
	autoscaler        string
}

// NewCluster returns an empty one.
func NewCluster() *Cluster {
	return &Cluster{
		byName: map[string]*node{}, seed: maphash.MakeSeed(), groups: map[groupKey]*group{}, byWorkload: map[Workload][]*group{},
		unreadyMembers: map[Workload][]string{}, volumes: map[claim]volume{}, namespaces: map[string]labels.Set{},
	}
}

type node struct {
	// Node has only its name, labels and taints.
	*corev1.Node
	ready bool
	// closed is set while it is cordoned or being removed, and finished once it has been drained and has returned.
	closed, finished bool
	// wasClosed is set if it was so to begin with. Its pods may then be leaving, or have been there for weeks.
	wasClosed bool
	// awaitsTurn is set until its drain, if that is one of those to be forecast. drained is set from then on.
	awaitsTurn, drained bool

	allocatable, requested map[corev1.ResourceName]int64
	ports                  []corev1.ContainerPort
	claims                 []claim
	// attachable is the most volumes of each CSI driver.
	attachable     map[string]int
	lowestPriority int32
}

// IsLeaving is true of a node that is cordoned or being removed.
func IsLeaving(node *corev1.Node) bool {
	return node.Spec.Unschedulable || node.DeletionTimestamp != nil || kube.MarkedForRemoval(node)
}

// AwaitTurn keeps a node's pods where they are until [Cluster.Drain] names it.
func (c *Cluster) AwaitTurn(name string) {
	if n := c.byName[name]; n != nil {
		n.awaitsTurn = true
	}
}

// AddNode keeps only its labels and taints.
func (c *Cluster) AddNode(object *corev1.Node) {
	n := &node{
		Node:  &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: object.Name, Labels: object.Labels}, Spec: corev1.NodeSpec{Taints: object.Spec.Taints}},
		ready: kube.NodeReady(object), allocatable: amountsOf(object.Status.Allocatable),
		closed: IsLeaving(object), wasClosed: IsLeaving(object),
	}
	if object.Labels["karpenter.sh/nodepool"] != "" {
		c.autoscaler = "Karpenter"
	}
	c.add(n.emptied())
}

func (c *Cluster) add(n *node) {
	c.nodes, c.byName[n.Name] = append(c.nodes, n), n
}

func (n *node) emptied() *node {
	n.requested, n.ports, n.claims, n.lowestPriority = map[corev1.ResourceName]int64{}, nil, nil, math.MaxInt32
	return n
}

// replacement is a new machine like this one.
func (n *node) replacement() *node {
	fresh := *n
	fresh.Node, fresh.closed, fresh.ready, fresh.awaitsTurn = n.DeepCopy(), false, true, false
	fresh.Name = "the replacement of " + n.Name
	fresh.Labels = labels.Merge(n.Labels, labels.Set{corev1.LabelHostname: fresh.Name})
	fresh.Spec.Taints = slices.DeleteFunc(fresh.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeUnschedulable })
	return fresh.emptied()
}

// AddReplacement adds an empty node like the named one.
func (c *Cluster) AddReplacement(name string) {
	if n := c.byName[name]; n != nil {
		fresh := n.replacement()
		fresh.finished = true
		c.add(fresh)
	}
}

// IsClosed is true of a node that is cordoned or being removed, whose pods may be leaving already.
func (c *Cluster) IsClosed(name string) bool { return c.byName[name] != nil && c.byName[name].closed }

// AddSettled adds a pod that stays where it is.
func (c *Cluster) AddSettled(pod *corev1.Pod, workload Workload) {
	n := c.byName[pod.Spec.NodeName]
	if n == nil || kube.PodFinished(pod) {
		return
	}
	p := summarize(pod, workload)
	if deleted := pod.DeletionTimestamp; deleted != nil && deleted.After(time.Now()) {
		p.at, c.ending = n, append(c.ending, p)
		return
	}
	n.take(p)
	if pod.DeletionTimestamp == nil {
		c.groupOf(p).count(n, p, 1)
	}
	if workload.Kind == "StatefulSet" && !p.ready {
		c.unreadyMembers[workload] = append(c.unreadyMembers[workload], pod.Name)
	}
	if workload.Kind == "Deployment" && strings.Contains(workload.Name, "cluster-autoscaler") {
		c.autoscaler = "cluster-autoscaler"
	}
}

// AddMovable adds a pod that has no node, or whose node may be drained.
func (c *Cluster) AddMovable(p *Pod) {
	p.group = c.groupOf(p)
	c.movable = append(c.movable, p)
	if n := c.byName[p.firstNode]; n != nil {
		p.settleOn(n)
	}
}

// MovableOn lists those on a node, including any that an earlier [Cluster.Drain] has put there.
func (c *Cluster) MovableOn(name string) []*Pod {
	return slices.DeleteFunc(slices.Clone(c.movable), func(p *Pod) bool { return p.at == nil || p.at.Name != name })
}

// ReadyPods counts those of a workload.
func (c *Cluster) ReadyPods(workload Workload) int {
	return c.readyPodsOn(workload, func(*node) bool { return true })
}

func (c *Cluster) readyPodsOn(workload Workload, counts func(*node) bool) (ready int) {
	for _, g := range c.byWorkload[workload] {
		for n, tally := range g.on {
			if counts(n) {
				ready += int(tally.ready)
			}
		}
	}
	return ready
}

// NeedsNamespaces tells whether some pod's affinity selects them by their labels.
func (c *Cluster) NeedsNamespaces() bool { return c.selectsNamespaces }

// AddNamespace keeps its labels.
func (c *Cluster) AddNamespace(namespace *corev1.Namespace) {
	c.namespaces[namespace.Name] = namespace.Labels
}

// AddCSINode keeps its limits.
func (c *Cluster) AddCSINode(object *storagev1.CSINode) {
	n := c.byName[object.Name]
	if n == nil {
		return
	}
	n.attachable = map[string]int{}
	for _, driver := range object.Spec.Drivers {
		if driver.Allocatable != nil && driver.Allocatable.Count != nil {
			n.attachable[driver.Name] = int(*driver.Allocatable.Count)
		}
	}
}

func (n *node) take(p *Pod) {
	for name, amount := range p.requests {
		n.requested[name] += amount
	}
	n.ports = append(n.ports, p.ports...)
	n.claims = append(n.claims, p.claims...)
	n.lowestPriority = min(n.lowestPriority, p.priority)
}

func (n *node) release(p *Pod) {
	for name, amount := range p.requests {
		n.requested[name] -= amount
	}
	n.ports, n.claims = withoutOneOfEach(n.ports, p.ports), withoutOneOfEach(n.claims, p.claims)
}

func withoutOneOfEach[T comparable](all, leaving []T) []T {
	for _, item := range leaving {
		i := slices.Index(all, item)
		all = slices.Delete(all, i, i+1)
	}
	return all
}

// group is the pods that no affinity or spread can tell apart.
type group struct {
	namespace string
	labels    labels.Set
	repels    []term
	on        map[*node]tally
}

type tally struct{ pods, ready int32 }

type groupKey struct {
	Workload
	traits uint64
}

func (c *Cluster) groupOf(p *Pod) *group {
	var traits maphash.Hash
	traits.SetSeed(c.seed)
	for _, key := range slices.Sorted(maps.Keys(p.labels)) {
		maphash.WriteComparable(&traits, [2]string{key, p.labels[key]})
	}
	repels := repulsionsOf(&p.rules)
	for i := range repels {
		_, _ = traits.WriteString(repels[i].String())
	}
	for _, t := range slices.Concat(repels, attractionsOf(&p.rules)) {
		c.selectsNamespaces = c.selectsNamespaces || t.NamespaceSelector != nil && t.NamespaceSelector.Size() > 0
	}
	key := groupKey{p.Workload, traits.Sum64()}
	if p.Workload.Kind == "Pod" {
		// A group for each would cost more than the pod.
		key.Name = ""
	}
	if c.groups[key] == nil {
		c.groups[key] = &group{namespace: p.Workload.Namespace, labels: p.labels, repels: parseTerms(repels, p.Workload.Namespace), on: map[*node]tally{}}
		c.byWorkload[key.Workload] = append(c.byWorkload[key.Workload], c.groups[key])
	}
	return c.groups[key]
}

func (g *group) count(n *node, p *Pod, change int32) {
	t := g.on[n]
	t.pods += change
	if p.ready {
		t.ready += change
	}
	g.on[n] = t
}
