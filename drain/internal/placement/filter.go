package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/nodegate/nodegate/internal/kube"
)

// obstacle is why a node cannot take a pod. It is empty if it can.
type obstacle string

const (
	cordoned       obstacle = "unschedulable"
	notReady       obstacle = "not Ready"
	notNamed       obstacle = "not the node that it names"
	notSelected    obstacle = "outside its node affinity or selector"
	tainted        obstacle = "with an untolerated taint"
	volumeConflict obstacle = "outside its volume's node affinity"
	portTaken      obstacle = "with its host port taken"
	tooManyVolumes obstacle = "at the limit of attached volumes"
	tooManyPods    obstacle = "with too many pods"
	skewed         obstacle = "against its topology spread"
	unattractive   obstacle = "outside its pod affinity"
	repelled       obstacle = "against pod anti-affinity"
)

// profile is all that decides where a pod may go. The pods of one template share one.
type profile struct {
	pod      *Pod
	affinity nodeaffinity.RequiredNodeAffinity
	topology topology
	// candidates are the nodes that could take it before any pod has moved.
	candidates []*node
}

func (p *profile) selects(n *node) bool {
	matches, err := p.affinity.Match(n.Node)
	return err == nil && matches
}

// unsuitable goes by what no other pod can change.
func (c *Cluster) unsuitable(p *profile, n *node) obstacle {
	switch named := p.pod.rules.NodeName; {
	case n.closed:
		return cordoned
	case !n.ready:
		return notReady
	case named != "" && named != n.Name:
		return notNamed
	case !p.selects(n):
		return notSelected
	case named == "" && !kube.ToleratesTaintsOf(&p.pod.rules, n.Node):
		return tainted
	case slices.ContainsFunc(p.pod.claims, func(claim claim) bool { return !c.volumes[claim].reaches(n) }):
		return volumeConflict
	}
	return ""
}

func (c *Cluster) full(p *Pod, n *node) obstacle {
	var lacking corev1.ResourceName
	for name, amount := range p.requests {
		if amount > 0 && n.requested[name]+amount > n.allocatable[name] && (lacking == "" || name < lacking) {
			lacking = name
		}
	}
	switch {
	case lacking == corev1.ResourcePods:
		return tooManyPods
	case lacking != "":
		return obstacle("with insufficient " + lacking)
	case slices.ContainsFunc(p.ports, n.usesPort):
		return portTaken
	case !c.canAttach(n, p.claims):
		return tooManyVolumes
	}
	return ""
}

func (n *node) usesPort(wanted corev1.ContainerPort) bool {
	isAnyAddress := func(port corev1.ContainerPort) bool { return port.HostIP == "" || port.HostIP == "0.0.0.0" }
	return slices.ContainsFunc(n.ports, func(used corev1.ContainerPort) bool {
		return used.HostPort == wanted.HostPort && used.Protocol == wanted.Protocol && (used.HostIP == wanted.HostIP || isAnyAddress(used) || isAnyAddress(wanted))
	})
}

// explain sums up why no node can take a pod, as the scheduler would in its status.
func (c *Cluster) explain(p *profile) string {
	counts, misplaced := map[obstacle]int{}, p.topology.filter()
	for _, n := range c.nodes {
		counts[cmp.Or(c.unsuitable(p, n), c.full(p.pod, n), misplaced(n))]++
	}
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[reason], reason))
	}
	return fmt.Sprintf("0/%d nodes are available: %s", len(c.nodes), strings.Join(parts, ", "))
}

// rescuer names what could yet find a place for a pod that has none, or is empty.
func (c *Cluster) rescuer(p *profile, origin *node) string {
	policy := p.pod.rules.PreemptionPolicy
	hasVictim := func(n *node) bool { return n.lowestPriority < p.pod.priority && c.unsuitable(p, n) == "" }
	switch {
	case (policy == nil || *policy != corev1.PreemptNever) && slices.ContainsFunc(c.nodes, hasVictim):
		return Preemption
	case c.autoscaler != "" && c.unsuitable(p, origin.replacement()) == "":
		return c.autoscaler
	}
	return ""
}
