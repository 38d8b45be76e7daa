package schedule

import (
	"flag"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

var today = at("2026-12-10 00:00:00")

func seen(version string, daysAgo int) v1alpha1.KnownRelease {
	return v1alpha1.KnownRelease{Version: version, FirstSeen: metav1.NewTime(today.AddDate(0, 0, -daysAgo))}
}

func level(v Version) Cluster { return Cluster{Oldest: v, Newest: v, ControlPlane: v} }

func TestNextVersion(t *testing.T) {
	type releases = []v1alpha1.KnownRelease
	v33, v34 := Version{33, 5}, Version{34, 1}
	both := releases{seen("v1.33.9", 9), seen("v1.33.10", 9), seen("v1.34.0", 9), seen("v1.34.1", 9)}
	youngPatch := releases{seen("v1.33.6", 1), seen("v1.33.7", 0), seen("v1.34.1", 9)}
	for name, c := range map[string]struct {
		mode     v1alpha1.ScheduleMode
		cluster  Cluster
		releases releases
		next     string
		start    bool
		says     string
	}{
		"nothing new":                      {"Minors", level(v33), nil, "", false, "v1.33.5 is the newest release"},
		"the newest patch before a minor":  {"Minors", level(v33), both, "v1.33.10", true, "is available"},
		"the next minor":                   {"Minors", level(Version{33, 10}), both, "v1.34.1", true, "is available"},
		"a minor is only told of":          {"Patches", level(Version{33, 10}), both, "v1.34.1", false, "installs only patches"},
		"a report":                         {"Report", level(v33), both, "v1.33.10", false, "nodegate plan --to v1.33.10"},
		"the newest that is old enough":    {"Patches", level(v33), releases{seen("v1.33.6", 3), seen("v1.33.7", 2)}, "v1.33.6", true, "is available"},
		"a young patch is held back":       {"Patches", level(v33), youngPatch, "v1.33.6", false, "until 2026-12-12T00:00:00Z"},
		"a young patch holds no minor":     {"Minors", level(v33), youngPatch, "v1.34.1", true, "is available"},
		"a young minor is held back":       {"Minors", level(v33), releases{seen("v1.34.0", 0), seen("v1.34.1", 0)}, "v1.34.1", false, "minReleaseAge"},
		"stranded workers come first":      {"Patches", Cluster{Oldest: v33, Newest: v34, ControlPlane: v34}, releases{seen("v1.34.2", 9)}, "v1.34.1", true, "half done"},
		"a stray worker forces no minor":   {"Patches", Cluster{Oldest: v33, Newest: v34, ControlPlane: v33}, nil, "v1.34.1", false, "installs only patches"},
		"a report finishes nothing itself": {"Report", Cluster{Oldest: v33, Newest: v34, ControlPlane: v34}, nil, "v1.34.1", false, "half done"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			choice := Choose(&v1alpha1.UpgradeScheduleSpec{Mode: c.mode, MinReleaseAge: "72h"}, c.cluster, c.releases, today)
			g.Expect(choice.Version.String()).To(Equal(c.next))
			g.Expect(choice.Start).To(Equal(c.start))
			g.Expect(choice.Message).To(ContainSubstring(c.says))
		})
	}
}

func TestReleaseIsNewsOnceAndKeepsItsDate(t *testing.T) {
	g := NewWithT(t)
	published := []Version{{33, 4}, {33, 5}, {33, 6}, {33, 7}, {34, 0}}
	releases, news := Remember([]v1alpha1.KnownRelease{seen("v1.33.6", 9), seen("v1.33.99", 9)}, published, Version{33, 5}, today)
	g.Expect(releases).To(Equal([]v1alpha1.KnownRelease{seen("v1.33.6", 9), seen("v1.33.7", 0), seen("v1.34.0", 0)}))
	g.Expect(news).To(Equal([]string{"v1.33.7", "v1.34.0"}))

	again, news := Remember(releases, published, Version{33, 5}, today.Add(time.Hour))
	g.Expect(again).To(Equal(releases))
	g.Expect(news).To(BeEmpty())
}

func TestFollowingTheChoicesReachesTheNewestReleaseByLegalSteps(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		NewWithT(t).Expect(seed.Value.Set("1")).To(Succeed())
	}
	versions := rapid.Custom(func(t *rapid.T) Version {
		return Version{rapid.UintRange(30, 33).Draw(t, "minor"), rapid.UintRange(0, 12).Draw(t, "patch")}
	})
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		spec := &v1alpha1.UpgradeScheduleSpec{Mode: rapid.SampledFrom([]v1alpha1.ScheduleMode{"Patches", "Minors"}).Draw(t, "mode")}
		published, current := rapid.SliceOfDistinct(versions, rapid.ID).Draw(t, "published"), versions.Draw(t, "current")
		var reach uint
		if spec.Mode == v1alpha1.ModeMinors {
			reach = 1
		}
		for {
			releases, _ := Remember(nil, published, current, today)
			choice := Choose(spec, level(current), releases, today)
			if !choice.Start {
				break
			}
			g.Expect(published).To(ContainElement(choice.Version))
			g.Expect(choice.Version.compare(current)).To(Equal(1))
			g.Expect(choice.Version.Minor).To(BeNumerically("<=", current.Minor+reach))
			current = choice.Version
		}
		for _, v := range published {
			g.Expect(v.Minor <= current.Minor+reach && v.compare(current) > 0).To(BeFalse(), "it stopped at %s before %s", current, v)
		}
	})
}
