package placement

import (
	"cmp"
	"math/rand/v2"
	"reflect"
	"slices"

	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/nodegate/nodegate/internal/kube"
)

// mover is a pod that needs a node.
type mover struct {
	*Pod
	profile *profile
	team    *team
	// origin is nil if it had no node, and target while its replacement has none.
	origin, target *node
	// turn is its workload's place in the line, in one trial. Those of one turn leave together.
	turn int
	// lingers is set while the old pod is still there, for affinity and spread to see.
	lingers bool
	// stays is set in a trial in which it does not leave after all.
	stays bool
	// stranded says why it will have no replacement on an open node, whatever room there is.
	stranded string
}

// team is the movers of one workload.
type team struct {
	movers []*mover
	// keeper, if there is one, stays until another of the team has a node.
	keeper  *mover
	outcome Outcome
}

// simulation is the drain of every closed node.
type simulation struct {
	*Cluster
	movers []*mover
	teams  []*team
	// repellingKeys are the topology keys of every pod's anti-affinity.
	repellingKeys []string
	random        *rand.Rand
}

// newSimulation takes the movers off their nodes.
func (c *Cluster) newSimulation() *simulation {
	s := &simulation{Cluster: c, random: rand.New(rand.NewPCG(1, 1))} //nolint:gosec // The same cluster must give the same forecast.
	teams := map[Workload]*team{}
	for _, p := range c.movable {
		if p.at != nil && (!p.at.closed || p.at.awaitsTurn) {
			continue
		}
		if teams[p.Workload] == nil {
			teams[p.Workload] = &team{}
			s.teams = append(s.teams, teams[p.Workload])
		}
		m := &mover{Pod: p, origin: p.at, team: teams[p.Workload]}
		s.movers = append(s.movers, m)
		m.team.movers = append(m.team.movers, m)
		if p.at != nil {
			p.leave()
		}
	}
	for _, g := range c.groups {
		for _, t := range g.repels {
			if !slices.Contains(s.repellingKeys, t.key) {
				s.repellingKeys = append(s.repellingKeys, t.key)
			}
		}
	}
	for _, t := range s.teams {
		s.prepare(t)
	}
	return s
}

func (s *simulation) prepare(t *team) {
	t.outcome.ReadyElsewhere = s.readyPodsOn(t.movers[0].Workload, func(n *node) bool { return !n.closed })
	for i, m := range t.movers {
		m.profile = s.profileOf(m.Pod, t.movers[max(i-1, 0)].profile)
		if m.origin == nil {
			continue
		}
		t.outcome.Leaving++
		m.stranded = m.Stranded
		if m.Bridged && m.ready && t.outcome.ReadyElsewhere == 0 {
			t.keeper = cmp.Or(t.keeper, m)
		}
		if kube.ToleratesCordon(&m.rules) && m.rules.NodeName == "" {
			m.stranded = "it tolerates the cordon, so the scheduler may put it back on the empty node"
		}
		if earlier := slices.IndexFunc(s.unreadyMembers[m.Workload], func(name string) bool { return precedes(name, m.Name) }); m.Ordered && earlier >= 0 {
			m.stranded = waitsFor(s.unreadyMembers[m.Workload][earlier])
		}
	}
}

// precedes compares the ordinals of two members of a StatefulSet.
func precedes(member, other string) bool {
	return cmp.Or(cmp.Compare(len(member), len(other)), cmp.Compare(member, other)) < 0
}

func waitsFor(member string) string {
	return "its StatefulSet makes no replacement before " + member + " is Ready"
}

// profileOf returns the last one if that will do.
func (s *simulation) profileOf(pod *Pod, last *profile) *profile {
	needs := func(p *Pod) Pod { return Pod{requests: p.requests, ports: p.ports, claims: p.claims, rules: p.rules} }
	if last != nil && last.pod.group == pod.group && reflect.DeepEqual(needs(last.pod), needs(pod)) {
		return last
	}
	p := &profile{pod: pod, affinity: nodeaffinity.NewRequiredNodeAffinity(pod.rules.NodeSelector, pod.rules.Affinity)}
	p.topology = s.newTopology(p)
	for _, n := range s.nodes {
		if s.unsuitable(p, n) == "" && s.full(pod, n) == "" {
			p.candidates = append(p.candidates, n)
		}
	}
	return p
}
