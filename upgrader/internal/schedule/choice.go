package schedule

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/words"
)

// Choice is the version that comes next.
type Choice struct {
	// Version is zero when the cluster is up to date.
	Version Version
	// Start is true if the schedule may install it now.
	Start bool
	// Message says so in a sentence.
	Message string
}

// Choose finishes a half-done upgrade first, then takes the newest patch, then
// the next minor. The releases are those that Remember returned.
func Choose(spec *v1alpha1.UpgradeScheduleSpec, running Cluster, releases []v1alpha1.KnownRelease, now time.Time) Choice {
	if running.Oldest != running.Newest {
		return decide(spec, running, running.Newest,
			fmt.Sprintf("The upgrade to %s is half done: the oldest component runs %s", running.Newest, running.Oldest))
	}
	age, current := spec.MinReleaseAge.Or(0), running.Oldest
	knownBy := now.Add(-age)
	patch, minor := newest(releases, current.Minor, knownBy), newest(releases, current.Minor+1, knownBy)
	young := oldestAfter(releases, current)
	switch {
	case patch.compare(current) > 0:
		return decide(spec, running, patch, patch.String()+" is available")
	// A schedule that may not take the minor had better tell of the patch that it will take.
	case minor != Version{} && (spec.Mode == v1alpha1.ModeMinors || versionOf(young).Minor != current.Minor):
		return decide(spec, running, minor, minor.String()+" is available")
	case young.Version != "":
		return Choice{Version: versionOf(young), Message: fmt.Sprintf("%s is held back by minReleaseAge until %s.",
			young.Version, words.Time(young.FirstSeen.Add(age)))}
	}
	return Choice{Message: fmt.Sprintf("%s is the newest release.", current)}
}

func decide(spec *v1alpha1.UpgradeScheduleSpec, running Cluster, next Version, fact string) Choice {
	switch {
	case spec.Mode == v1alpha1.ModeMinors, spec.Mode == v1alpha1.ModePatches && next.Minor == running.ControlPlane.Minor:
		return Choice{Version: next, Start: true, Message: fact + "."}
	case spec.Mode == v1alpha1.ModePatches:
		fact += "; this schedule installs only patches"
	}
	return Choice{Version: next, Message: fmt.Sprintf("%s. To see what it takes: nodegate plan --to %s", fact, next)}
}

// newest returns the last release of a minor that was already known at a time.
func newest(releases []v1alpha1.KnownRelease, minor uint, knownBy time.Time) (found Version) {
	for _, release := range releases {
		if v := versionOf(release); v.Minor == minor && !release.FirstSeen.After(knownBy) && v.compare(found) > 0 {
			found = v
		}
	}
	return found
}

// oldestAfter returns the release that will be old enough first, a patch before a minor.
func oldestAfter(releases []v1alpha1.KnownRelease, current Version) (found v1alpha1.KnownRelease) {
	for _, release := range releases {
		v := versionOf(release)
		together := v.Minor == versionOf(found).Minor && !release.FirstSeen.After(found.FirstSeen.Time)
		if v.compare(current) > 0 && (found.Version == "" || together) {
			found = release
		}
	}
	return found
}

// versionOf gives zero, which is never chosen, for a status that somebody has edited.
func versionOf(release v1alpha1.KnownRelease) Version {
	v, _ := parseVersion(release.Version)
	return v
}

// Remember dates the published versions that are newer than current, keeping the
// dates of those known before. News holds the newest of each minor if it was not known.
func Remember(known []v1alpha1.KnownRelease, published []Version, current Version, now time.Time) (releases []v1alpha1.KnownRelease, news []string) {
	published = slices.SortedFunc(slices.Values(published), Version.compare)
	for i, v := range published {
		if v.compare(current) <= 0 {
			continue
		}
		if at := slices.IndexFunc(known, func(release v1alpha1.KnownRelease) bool { return versionOf(release) == v }); at >= 0 {
			releases = append(releases, known[at])
			continue
		}
		releases = append(releases, v1alpha1.KnownRelease{Version: v.String(), FirstSeen: metav1.NewTime(now)})
		if i == len(published)-1 || published[i+1].Minor != v.Minor {
			news = append(news, v.String())
		}
	}
	return releases, news
}
