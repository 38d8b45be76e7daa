package placement

import (
	"cmp"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/nodegate/nodegate/internal/kube"
)

// term is one of a pod's required affinity or anti-affinity.
type term struct {
	key               string
	pods              labels.Selector
	namespaces        []string
	namespaceSelector labels.Selector
}

func attractionsOf(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
	if spec.Affinity == nil || spec.Affinity.PodAffinity == nil {
		return nil
	}
	return spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func repulsionsOf(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
	if spec.Affinity == nil || spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func parseTerms(given []corev1.PodAffinityTerm, namespace string) (terms []term) {
	for _, t := range given {
		if len(t.Namespaces) == 0 && t.NamespaceSelector == nil {
			t.Namespaces = []string{namespace}
		}
		terms = append(terms, term{t.TopologyKey, parseSelector(t.LabelSelector), t.Namespaces, parseSelector(t.NamespaceSelector)})
	}
	return terms
}

func parseSelector(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

func (c *Cluster) matches(t term, g *group) bool {
	return (slices.Contains(t.namespaces, g.namespace) || t.namespaceSelector.Matches(c.namespaces[g.namespace])) && t.pods.Matches(g.labels)
}

// census counts some pods in each domain, which is a value of a node label.
type census struct {
	key     string
	counts  func(*node) bool
	settled map[string]int
	movers  []*mover
}

func (s *simulation) newCensus(key string, pods func(*group) bool, nodes func(*node) bool) *census {
	c := &census{key: key, counts: nodes, settled: map[string]int{}}
	for _, g := range s.groups {
		if pods(g) {
			for n, tally := range g.on {
				c.add(c.settled, n, int(tally.pods))
			}
		}
	}
	c.movers = slices.DeleteFunc(slices.Clone(s.movers), func(m *mover) bool { return !pods(m.group) })
	return c
}

func (c *census) add(byDomain map[string]int, n *node, pods int) {
	if n == nil || pods == 0 || !c.counts(n) {
		return
	}
	if domain, has := n.Labels[c.key]; has {
		byDomain[domain] += pods
	}
}

// count is a census at one moment of a drain.
type count struct {
	*census
	moved map[string]int
}

func (c *census) now() count {
	moved := map[string]int{}
	for _, m := range c.movers {
		c.add(moved, m.target, 1)
		if m.lingers || m.stays {
			c.add(moved, m.origin, 1)
		}
	}
	return count{c, moved}
}

func (c count) in(domain string) int { return c.settled[domain] + c.moved[domain] }

// beside is how many are in the node's domain, if it has one.
func (c count) beside(n *node) (pods int, hasDomain bool) {
	domain, hasDomain := n.Labels[c.key]
	if !hasDomain {
		return 0, false
	}
	return c.in(domain), true
}

// topology is what other pods' places mean for one pod.
type topology struct {
	spreads                 []spread
	attractions, repulsions []*census
	// attractsItself lets the first pod of a group go anywhere.
	attractsItself bool
}

type spread struct {
	*census
	// allowed is by how many the pods of a domain may outnumber those of the emptiest, before this pod joins them.
	allowed int
	// domains has the emptiest first. It is empty if there are fewer than minDomains, and the emptiest then counts as having none.
	domains []string
}

func anyNode(*node) bool { return true }

func (s *simulation) newTopology(p *profile) (t topology) {
	own := p.pod.group
	attractions := parseTerms(attractionsOf(&p.pod.rules), own.namespace)
	// The scheduler wants one pod that meets every term, and not one for each.
	attracts := func(g *group) bool {
		return !slices.ContainsFunc(attractions, func(t term) bool { return !s.matches(t, g) })
	}
	t.attractsItself = attracts(own)
	for _, attraction := range attractions {
		t.attractions = append(t.attractions, s.newCensus(attraction.key, attracts, anyNode))
	}
	for _, key := range s.repellingKeys {
		repels := func(from, to *group) bool {
			return slices.ContainsFunc(from.repels, func(t term) bool { return t.key == key && s.matches(t, to) })
		}
		if c := s.newCensus(key, func(g *group) bool { return repels(own, g) || repels(g, own) }, anyNode); len(c.settled)+len(c.movers) > 0 {
			t.repulsions = append(t.repulsions, c)
		}
	}
	hard := slices.DeleteFunc(slices.Clone(p.pod.rules.TopologySpreadConstraints), func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable != corev1.DoNotSchedule
	})
	for i := range hard {
		t.spreads = append(t.spreads, s.newSpread(p, &hard[i], hard))
	}
	return t
}

func (s *simulation) newSpread(p *profile, constraint *corev1.TopologySpreadConstraint, all []corev1.TopologySpreadConstraint) spread {
	own, selector := p.pod.group, parseSelector(constraint.LabelSelector)
	for _, key := range constraint.MatchLabelKeys {
		if value, has := own.labels[key]; has {
			same, _ := labels.SelectorFromValidatedSet(labels.Set{key: value}).Requirements()
			selector = selector.Add(same...)
		}
	}
	eligible, domains := map[*node]bool{}, map[string]bool{}
	for _, n := range s.nodes {
		eligible[n] = p.spreadsOver(n, constraint, all)
		if eligible[n] {
			domains[n.Labels[constraint.TopologyKey]] = true
		}
	}
	result := spread{allowed: int(constraint.MaxSkew), census: s.newCensus(constraint.TopologyKey,
		func(g *group) bool {
			return g.namespace == own.namespace && !selector.Empty() && selector.Matches(g.labels)
		},
		func(n *node) bool { return eligible[n] })}
	if selector.Matches(own.labels) {
		result.allowed--
	}
	if len(domains) >= int(ptr.Deref(constraint.MinDomains, 1)) {
		result.domains = slices.SortedFunc(maps.Keys(domains), func(a, b string) int { return cmp.Compare(result.settled[a], result.settled[b]) })
	}
	return result
}

// spreadsOver is true of a cordoned node by default. Its empty domain is what makes a hard spread refuse the others.
func (p *profile) spreadsOver(n *node, constraint *corev1.TopologySpreadConstraint, all []corev1.TopologySpreadConstraint) bool {
	switch {
	case slices.ContainsFunc(all, func(c corev1.TopologySpreadConstraint) bool { return !labels.Set(n.Labels).Has(c.TopologyKey) }):
		return false
	case ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor && !p.selects(n):
		return false
	case ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor:
		return kube.ToleratesTaintsOf(&p.pod.rules, n.Node) && (!n.closed || kube.ToleratesCordon(&p.pod.rules))
	}
	return true
}

// filter judges nodes by where the pods are now.
func (t *topology) filter() func(*node) obstacle {
	var checks []func(*node) obstacle
	add := func(c count, failure obstacle, fails func(pods int, hasDomain bool) bool) {
		checks = append(checks, func(n *node) obstacle {
			if fails(c.beside(n)) {
				return failure
			}
			return ""
		})
	}
	for _, s := range t.spreads {
		c := s.now()
		most := s.fewest(c) + s.allowed
		add(c, skewed, func(pods int, hasDomain bool) bool { return !hasDomain || pods > most })
	}
	isFirst := t.attractsItself && !slices.ContainsFunc(t.attractions, func(c *census) bool { return len(c.settled)+len(c.now().moved) > 0 })
	for _, c := range t.attractions {
		add(c.now(), unattractive, func(pods int, hasDomain bool) bool { return !hasDomain || pods == 0 && !isFirst })
	}
	for _, c := range t.repulsions {
		add(c.now(), repelled, func(pods int, _ bool) bool { return pods > 0 })
	}
	return func(n *node) obstacle {
		for _, check := range checks {
			if failure := check(n); failure != "" {
				return failure
			}
		}
		return ""
	}
}

// fewest need look no further than the first domain in which no moving pod is.
func (s spread) fewest(c count) int {
	if len(s.domains) == 0 {
		return 0
	}
	fewest := math.MaxInt
	for _, domain := range s.domains[:min(len(s.domains), len(c.moved)+1)] {
		fewest = min(fewest, c.in(domain))
	}
	return fewest
}
