package preflight

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"k8s.io/apimachinery/pkg/util/version"
	"pgregory.net/rapid"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
)

// observe reads "api=v1.33.4 kubelet=v1.32.1 out=v1.31.0", in which out is a kubelet left out.
func observe(text string) []Component {
	names := map[string]string{"api": "kube-apiserver", "scheduler": "kube-scheduler", "kubelet": Kubelet, "out": Kubelet}
	var all []Component
	for i, word := range strings.Fields(text) {
		name, version, _ := strings.Cut(word, "=")
		all = append(all, Component{Name: names[name], Node: fmt.Sprint("n", i), Version: version, LeftOut: name == "out"})
	}
	return all
}

func versions(text string) []v1alpha1.Version {
	var all []v1alpha1.Version
	for word := range strings.FieldsSeq(text) {
		all = append(all, v1alpha1.Version(word))
	}
	return all
}

func finding(severity v1alpha1.Severity, message string) types.GomegaMatcher {
	return And(HaveField("Severity", severity), HaveField("Message", ContainSubstring(message)))
}

func blocker(message string) types.GomegaMatcher { return finding(v1alpha1.SeverityBlocker, message) }
func warning(message string) types.GomegaMatcher { return finding(v1alpha1.SeverityWarning, message) }

func TestHops(t *testing.T) {
	for name, c := range map[string]struct{ cluster, target, via, hops string }{
		"a patch":                         {"api=v1.33.4 kubelet=v1.33.4", "v1.33.10", "", "v1.33.10"},
		"a minor, typed without the v":    {"api=v1.33.4 kubelet=v1.33.4", "1.34.3", "", "v1.34.3"},
		"already there":                   {"api=v1.34.3 kubelet=v1.34.3", "v1.34.3", "", "v1.34.3"},
		"three minors":                    {"api=v1.30.3 kubelet=v1.30.3", "v1.33.4", "1.32.3", "v1.31 v1.32.3 v1.33.4"},
		"mixed patches need no extra hop": {"api=v1.33.4 api=v1.33.1 kubelet=v1.33.0", "v1.34.3", "", "v1.34.3"},
		"half way to the target":          {"api=v1.34.3 api=v1.33.4 kubelet=v1.34.3 kubelet=v1.33.4", "v1.34.3", "", "v1.34.3"},
		"a lagging worker goes first":     {"api=v1.33.4 kubelet=v1.33.4 kubelet=v1.30.3", "v1.34.3", "", "v1.31 v1.32 v1.33.4 v1.34.3"},
		"a worker lags the target by two": {"api=v1.34.3 kubelet=v1.32.3", "v1.34.3", "v1.33.4", "v1.33.4 v1.34.3"},
		"another worker shows the way":    {"api=v1.34.3 kubelet=v1.32.3 kubelet=v1.33.2", "v1.34.3", "", "v1.33.2 v1.34.3"},
		"a lagging scheduler goes first":  {"api=v1.33.4 scheduler=v1.32.3 kubelet=v1.33.5", "v1.34.3", "", "v1.33.5 v1.34.3"},
		"via raises the current minor":    {"api=v1.33.4 kubelet=v1.33.4", "v1.34.3", "v1.33.9", "v1.33.9 v1.34.3"},
		"via that is behind us":           {"api=v1.33.4 kubelet=v1.33.4", "v1.34.3", "v1.32.3 v1.33.4 v1.34.3", "v1.34.3"},
		"a worker that is left out":       {"api=v1.33.4 kubelet=v1.33.4 out=v1.31.0", "v1.34.3", "", "v1.34.3"},
		"a vendor's suffix":               {"api=v1.33.4+k3s1 kubelet=v1.32.3+k3s1", "v1.34.3+k3s2", "", "v1.33.4+k3s1 v1.34.3+k3s2"},
	} {
		hops, found := Hops(observe(c.cluster), v1alpha1.Version(c.target), versions(c.via))
		g := NewWithT(t)
		g.Expect(found).To(BeEmpty(), name)
		g.Expect(hops).To(Equal(strings.Fields(c.hops)), name)
	}
}

func TestCatchUpAddsTheMinorsBeforeTheFirstHop(t *testing.T) {
	g := NewWithT(t)
	g.Expect(CatchUp([]string{"v1.34.3"}, "v1.31.2", versions("1.33.4"))).To(Equal([]string{"v1.32", "v1.33.4", "v1.34.3"}))
	g.Expect(CatchUp([]string{"v1.33.4", "v1.34.3"}, "v1.32.1", nil)).To(Equal([]string{"v1.33.4", "v1.34.3"}))
}

func TestBlockedWays(t *testing.T) {
	for _, c := range []struct{ cluster, target, via, message string }{
		{"api=v1.34.3", "v1.33.4", "", "v1.33.4 would downgrade kube-apiserver on n0 (v1.34.3); choose v1.34.3 or later"},
		{"api=v1.34.1 kubelet=v1.34.10", "v1.34.9", "", "would downgrade kubelet on n1 (v1.34.10)"},
		{"api=v1.33.4+k3s2", "v1.33.4+k3s1", "", "v1.33.4+k3s1 would downgrade kube-apiserver on n0 (v1.33.4+k3s2)"},
		{"api=v1.34.3 api=v1.32.3", "v1.34.3", "", "more than one minor behind the rest of the control plane (v1.34.3): kube-apiserver on n1"},
		{"api=v1.34.3 kubelet=v1.30.3", "v1.34.3", "", "more than 3 minors behind the control plane"},
		{"api=v1.32.3 out=v1.30.3", "v1.34.3", "", "v1.34.3 would be more than 3 minors ahead of kubelet on n1 (v1.30.3)"},
		{"api=v1.33.4", "v1.343.0", "", "more than 12 minors"},
		{"api=v1.33.4", "v1.34", "", `the target "v1.34" is not a release`},
		{"api=latest", "v1.34.3", "", "cannot tell the version of kube-apiserver on n0 (latest)"},
		{"kubelet=v1.33.4", "v1.34.3", "", "cannot tell the version of the control plane"},
		{"api=v1.32.3", "v1.34.3", "v1.33", `spec.via has "v1.33"`},
		{"api=v1.32.3", "v1.34.3", "v1.33.1 v1.33.4", "both v1.33.1 and v1.33.4"},
		{"api=v1.32.3", "v1.34.3", "v1.34.1", "not in a minor before the target"},
		{"api=v1.33.4 kubelet=v1.32.3", "v1.34.3", "v1.33.1", "v1.33.1 in spec.via would downgrade kube-apiserver"},
	} {
		hops, found := Hops(observe(c.cluster), v1alpha1.Version(c.target), versions(c.via))
		g := NewWithT(t)
		g.Expect(found).To(ConsistOf(blocker(c.message)))
		g.Expect(hops).To(BeEmpty())
	}
}

func TestAKubeletAheadOfTheControlPlaneWarnsSinceTheUpgradeMendsIt(t *testing.T) {
	g := NewWithT(t)
	hops, found := Hops(observe("api=v1.33.4 kubelet=v1.34.3"), "v1.34.3", nil)
	g.Expect(hops).To(Equal([]string{"v1.34.3"}))
	g.Expect(found).To(ConsistOf(warning("newer than the control plane")))
}

func TestThousandsOfNodesMakeOneShortFinding(t *testing.T) {
	_, found := Hops(observe("api=v1.34.3"+strings.Repeat(" kubelet=v1.30.0", 5000)), "v1.34.3", nil)
	NewWithT(t).Expect(found).To(ConsistOf(blocker("kubelet on n100 (v1.30.0) and 4997 more")))
}

func TestBareMinorsComeFromAProbeOrBlock(t *testing.T) {
	g := NewWithT(t)
	facts := host.Facts{Packages: []host.Availability{{Wanted: "v1.32", Found: "v1.32.9"}, {Wanted: "v1.33", Error: "403"}}}

	hops := Resolve([]string{"v1.32", "v1.33", "v1.34.3"}, facts)

	g.Expect(hops).To(Equal([]string{"v1.32.9", "v1.33", "v1.34.3"}))
	g.Expect(Unresolved(hops)).To(ConsistOf(blocker("through v1.33, and no patch release of it is known; name one in spec.via")))
}

// Plays each plan, the control plane first, and checks Kubernetes' rules at every hop.
func TestNoPlanSkipsAMinorOrBreaksTheSkewPolicy(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		NewWithT(t).Expect(seed.Set("1")).To(Succeed())
	}
	release := rapid.Custom(func(t *rapid.T) string {
		return fmt.Sprintf("v1.%d.%d", rapid.IntRange(30, 35).Draw(t, "minor"), rapid.IntRange(0, 2).Draw(t, "patch"))
	})
	rapid.Check(t, func(t *rapid.T) {
		words := []string{"api=" + release.Draw(t, "api")}
		for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"api", "kubelet", "out"}), 0, 3).Draw(t, "others") {
			words = append(words, name+"="+release.Draw(t, name))
		}
		text, target := strings.Join(words, " "), release.Draw(t, "target")
		hops, _ := Hops(observe(text), v1alpha1.Version(target), nil)
		if hops == nil {
			t.Skip("blocked")
		}

		g, cluster := NewGomega(func(message string, _ ...int) { t.Fatal(message) }), components(observe(text))
		for _, hop := range hops {
			next := version.MustParseGeneric(hop)
			for i, c := range cluster {
				allowed := kubeletSkew
				if c.controlPlane() {
					allowed = controlPlaneSkew
				}
				g.Expect(c.behind(next)).To(BeNumerically("<=", allowed), "%v at %s", c, hop)
				if c.upgraded() && c.version().LessThan(next) {
					cluster[i].Version = fmt.Sprintf("v1.%d.%d", next.Minor(), next.Patch())
				}
			}
		}
		for _, c := range cluster.where(Component.upgraded) {
			g.Expect("v" + c.version().String()).To(Equal(target))
		}
	})
}
