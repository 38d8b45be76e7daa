package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/release"
	"github.com/nodegate/nodegate/internal/words"
)

const (
	// The limits of https://kubernetes.io/releases/version-skew-policy/.
	controlPlaneSkew = 1
	kubeletSkew      = 3
	// mostHops is more than three years of releases. A longer way is a typing mistake.
	mostHops = 12
)

// Hops returns the versions to install, one for each minor and the target last,
// or none if a finding is a blocker. The way begins at the oldest component, so that
// none skips a minor. A minor that some components have reached is finished at their patch.
// A minor on the way that via does not name is returned bare, as v1.34, for [Resolve] or [Unresolved].
func Hops(observed []Component, target v1alpha1.Version, via []v1alpha1.Version) ([]string, []v1alpha1.Finding) {
	var found findings
	cluster, goal := components(observed), parseRelease(string(target))
	found.checkReadable(cluster, target)
	if len(found) > 0 {
		return nil, found
	}
	current := cluster.where(Component.controlPlane).newest().version()
	found.checkDirection(cluster, current, target)
	found.checkSkew(cluster, current, goal)
	chosen := found.chosenPatches(via, goal)
	if found.blocked() {
		return nil, found
	}

	upgraded := cluster.where(Component.upgraded)
	var hops []string
	for minor := upgraded.oldest().version().Minor(); minor < goal.Minor(); minor++ {
		hops = append(hops, found.hopWithin(minor, upgraded, current, chosen[minor])...)
	}
	if found.blocked() {
		return nil, found
	}
	return append(hops, withV(string(target))), found
}

// Resolve replaces each bare minor with the newest patch that a probed node can
// install. One that the node cannot install stays bare, and [Node] says why.
func Resolve(hops []string, facts host.Facts) []string {
	resolved := slices.Clone(hops)
	for _, available := range facts.Packages {
		if i := slices.Index(hops, available.Wanted); i >= 0 && available.Found != "" {
			resolved[i] = available.Found
		}
	}
	return resolved
}

// Unresolved has a blocker for each minor that is still bare, as when the executor has no probe.
func Unresolved(hops []string) []v1alpha1.Finding {
	var found findings
	for _, hop := range hops {
		if parseRelease(hop) == nil {
			found.block(checkVersion, "the way leads through %s, and no patch release of it is known; name one in spec.via", hop)
		}
	}
	return found
}

func (f *findings) checkReadable(cluster components, target v1alpha1.Version) {
	if parseRelease(string(target)) == nil {
		f.block(checkVersion, "the target %q is not a release such as v1.34.3", target)
	}
	if unknown := cluster.where(func(c Component) bool { return c.version() == nil }); len(unknown) > 0 {
		f.block(checkVersion, "cannot tell the version of %s", unknown)
	}
	if len(cluster.where(Component.controlPlane)) == 0 {
		f.block(checkVersion, "cannot tell the version of the control plane")
	}
}

func (f *findings) checkDirection(cluster components, current *version.Version, target v1alpha1.Version) {
	goal := parseRelease(string(target))
	if ahead := cluster.where(func(c Component) bool { return c.upgraded() && c.newerThan(string(target)) }); len(ahead) > 0 {
		f.block(checkVersion, "%s would downgrade %s; choose %s or later", withV(string(target)), ahead, withV(ahead.newest().Version))
	}
	if goal.Minor() > current.Minor()+mostHops {
		f.block(checkVersion, "v%s is more than %d minors from v%s; check the version, or go in several runs", goal, mostHops, current)
	}
}

// checkSkew covers the whole way. Each hop brings every upgraded component level, so
// those are furthest apart now; a kubelet that is left out is furthest behind at the end.
func (f *findings) checkSkew(cluster components, current, goal *version.Version) {
	controlPlane := cluster.where(Component.controlPlane)
	kubelets := cluster.where(func(c Component) bool { return !c.controlPlane() })
	if late := controlPlane.where(func(c Component) bool { return c.behind(current) > controlPlaneSkew }); len(late) > 0 {
		f.block(checkSkew, "more than one minor behind the rest of the control plane (v%s): %s; upgrade those by hand first", current, late)
	}
	if late := kubelets.where(func(c Component) bool { return c.upgraded() && c.behind(current) > kubeletSkew }); len(late) > 0 {
		f.block(checkSkew, "more than %d minors behind the control plane (v%s): %s; replace those nodes first", kubeletSkew, current, late)
	}
	if late := kubelets.where(func(c Component) bool { return c.LeftOut && c.behind(goal) > kubeletSkew }); len(late) > 0 {
		f.block(checkSkew, "v%s would be more than %d minors ahead of %s; include those nodes in the run", goal, kubeletSkew, late)
	}
	if early := kubelets.where(func(c Component) bool { return c.behind(current) < 0 }); len(early) > 0 {
		f.warn(checkSkew, "newer than the control plane (v%s), which Kubernetes does not support: %s", current, early)
	}
}

// chosenPatches indexes via by minor. An entry that the cluster has passed is
// harmless, so that a run's spec stays valid as the run goes on.
func (f *findings) chosenPatches(via []v1alpha1.Version, goal *version.Version) map[uint]string {
	chosen := map[uint]string{}
	for _, entry := range via {
		text := withV(string(entry))
		switch parsed := parseRelease(text); {
		case parsed == nil:
			f.block(checkVersion, "spec.via has %q, which is not a release such as v1.34.3", entry)
		case parsed.Minor() >= goal.Minor() && !parsed.EqualTo(goal):
			f.block(checkVersion, "spec.via has %s, which is not in a minor before the target v%s", text, goal)
		case chosen[parsed.Minor()] != "" && chosen[parsed.Minor()] != text:
			f.block(checkVersion, "spec.via has both %s and %s; keep one for each minor", chosen[parsed.Minor()], text)
		default:
			chosen[parsed.Minor()] = text
		}
	}
	return chosen
}

// hopWithin is the hop to one minor on the way, if one is needed or asked for.
func (f *findings) hopWithin(minor uint, cluster components, current *version.Version, chosen string) []string {
	there := cluster.where(func(c Component) bool { return c.version().Minor() == minor })
	if len(there) == 0 {
		return []string{cmp.Or(chosen, fmt.Sprintf("v1.%d", minor))}
	}
	newest := there.newest()
	switch needed := cluster.oldest().version().Minor() < minor; {
	case chosen != "" && release.Behind(newest.Version, chosen) && (needed || minor == current.Minor()):
		return []string{chosen}
	case !needed:
		return nil
	case chosen != "" && parseRelease(chosen).LessThan(newest.version()):
		f.block(checkVersion, "%s in spec.via would downgrade %s", chosen, components{newest})
	}
	return []string{withV(newest.Version)}
}

// CatchUp puts before hops the minors that a node at version would otherwise
// skip. One that via does not name is bare, as from [Hops].
func CatchUp(hops []string, version string, via []v1alpha1.Version) []string {
	var earlier []string
	for minor := release.Minor(version) + 1; minor < release.Minor(hops[0]); minor++ {
		hop := fmt.Sprintf("v1.%d", minor)
		if i := slices.IndexFunc(via, func(entry v1alpha1.Version) bool { return release.Minor(string(entry)) == minor }); i >= 0 {
			hop = withV(string(via[i]))
		}
		earlier = append(earlier, hop)
	}
	return append(earlier, hops...)
}

func withV(text string) string { return "v" + strings.TrimPrefix(text, "v") }

// Kubelet is the [Component] name of a node's kubelet. Any other is part of the control plane.
const Kubelet = "kubelet"

// Component is one running copy of a Kubernetes program.
type Component struct {
	// Name is [Kubelet], or such as kube-apiserver or kube-scheduler.
	Name string
	// Node is where it runs, if that is known.
	Node string
	// Version is as it reports, such as v1.33.4 or v1.33.4+k3s1.
	Version string
	// LeftOut marks a kubelet that the run will not upgrade.
	LeftOut bool
}

type components []Component

// parseRelease reads an exact version, ignoring a vendor's suffix. It returns nil for anything else.
func parseRelease(text string) *version.Version {
	parsed, err := version.ParseGeneric(text)
	if err != nil || len(parsed.Components()) != 3 || parsed.Major() != 1 {
		return nil
	}
	return parsed
}

func (c Component) version() *version.Version { return parseRelease(c.Version) }
func (c Component) controlPlane() bool        { return c.Name != Kubelet }
func (c Component) upgraded() bool            { return !c.LeftOut }

func (c Component) newerThan(target string) bool {
	order, _ := release.Compare(c.Version, target)
	return order > 0
}

// behind is how many minors the component lags v by.
func (c Component) behind(v *version.Version) int {
	return int(v.Minor()) - int(c.version().Minor())
}

func (cs components) where(keep func(Component) bool) components {
	return slices.DeleteFunc(slices.Clone(cs), func(c Component) bool { return !keep(c) })
}

func (cs components) newest() Component { return slices.MaxFunc(cs, compareComponents) }
func (cs components) oldest() Component { return slices.MinFunc(cs, compareComponents) }

func compareComponents(a, b Component) int {
	order, _ := release.Compare(a.Version, b.Version) // Builds of two vendors have no order.
	return order
}

// String names a few of them, the same few each time.
func (cs components) String() string {
	names := make([]string, len(cs))
	for i, c := range cs {
		names[i] = fmt.Sprintf("%s (%s)", c.Name, c.Version)
		if c.Node != "" {
			names[i] = fmt.Sprintf("%s on %s (%s)", c.Name, c.Node, c.Version)
		}
	}
	slices.Sort(names)
	return words.Some(names, 3)
}
