package preflight

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodegate/nodegate/internal/release"
	"github.com/nodegate/nodegate/internal/words"
)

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

// component is a Component whose version has been read.
type component struct {
	Component
	version *version.Version
}

type components []component

// parseRelease reads an exact version, ignoring a vendor's suffix. It returns nil for anything else.
func parseRelease(text string) *version.Version {
	parsed, err := version.ParseGeneric(text)
	if err != nil || len(parsed.Components()) != 3 || parsed.Major() != 1 {
		return nil
	}
	return parsed
}

func parseComponents(all []Component) components {
	parsed := make(components, len(all))
	for i, c := range all {
		parsed[i] = component{c, parseRelease(c.Version)}
	}
	return parsed
}

func (c component) controlPlane() bool { return c.Name != Kubelet }
func (c component) upgraded() bool     { return !c.LeftOut }

func (c component) newerThan(target string) bool {
	order, _ := release.Compare(c.Version, target)
	return order > 0
}

// behind is how many minors the component lags v by.
func (c component) behind(v *version.Version) int {
	return int(v.Minor()) - int(c.version.Minor()) //nolint:gosec // Minors are small.
}

func (cs components) where(keep func(component) bool) components {
	return slices.DeleteFunc(slices.Clone(cs), func(c component) bool { return !keep(c) })
}

func (cs components) newest() component { return slices.MaxFunc(cs, compareComponents) }
func (cs components) oldest() component { return slices.MinFunc(cs, compareComponents) }

func compareComponents(a, b component) int {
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
