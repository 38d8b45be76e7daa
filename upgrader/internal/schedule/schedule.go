// Package schedule decides when an UpgradeSchedule acts and which release comes next.
//
// [Cron] gives the ticks. [Survey] sums up what the cluster runs, a [Repository] lists
// what is published, [Remember] dates it and [Choose] picks. Only Repository makes requests.
package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
)

// maxLateness is how long after its tick a run may still start. Later than
// that, nobody expects it: it waits for the next tick.
const maxLateness = time.Hour

// Cron is a cron expression in a time zone.
type Cron struct {
	schedule cron.Schedule
	zone     *time.Location
}

// ParseCron reads five fields, or a name such as @daily. An empty zone is UTC.
func ParseCron(expression, zone string) (Cron, error) {
	location, err := time.LoadLocation(strings.TrimSpace(zone))
	if err != nil || location == time.Local {
		return Cron{}, fmt.Errorf("timeZone %q is not an IANA name such as Europe/London", zone)
	}
	if strings.Contains(expression, "TZ=") {
		return Cron{}, errors.New("schedule must not name a zone: set timeZone")
	}
	schedule, err := cron.ParseStandard(strings.TrimSpace(expression))
	if err != nil {
		return Cron{}, fmt.Errorf("schedule %q is not a cron expression: %w", expression, err)
	}
	// The library looks five years ahead from any start, which includes a 29 February.
	if schedule.Next(time.Unix(0, 0).UTC()).IsZero() {
		return Cron{}, fmt.Errorf("schedule %q names a date that never comes", expression)
	}
	return Cron{schedule: schedule, zone: location}, nil
}

// Next returns the first tick after a time.
func (c Cron) Next(after time.Time) time.Time { return c.schedule.Next(after.In(c.zone)).UTC() }

// Pending returns the tick to act on next, which is due if it is not after now.
// It is planned, unless that is zero or was missed by more than an hour.
func (c Cron) Pending(planned, now time.Time) time.Time {
	switch {
	case planned.IsZero():
		return c.Next(now)
	case now.Sub(planned) > maxLateness:
		return c.Next(now.Add(-maxLateness))
	}
	return planned
}

// RunName names the run of a tick, so that acting on a tick twice cannot start two.
func RunName(schedule string, tick time.Time) string {
	return schedule + tick.UTC().Format("-20060102-150405")
}

const defaultHistoryLimit = 3

// Obsolete returns the schedule's runs that are to be deleted: the ended ones but for
// the newest few, and the failed ones whose work a later one has taken over.
func Obsolete(s *v1alpha1.UpgradeSchedule, runs []v1alpha1.ClusterUpgrade) []*v1alpha1.ClusterUpgrade {
	// The run of a tick that is still due is the only record that the tick was acted on.
	pending := ""
	if tick := s.Status.NextScheduleTime; tick != nil {
		pending = RunName(s.Name, tick.Time)
	}
	var ended, superseded []*v1alpha1.ClusterUpgrade
	for _, run := range kube.PointersTo(runs) {
		if run.Labels[v1alpha1.ScheduleLabel] != s.Name {
			continue
		}
		if run.Status.Phase.Ended() && run.Name != pending {
			ended = append(ended, run)
		}
		if runstate.GivenUp(run) && !run.Spec.PlanOnly && run.Name != s.Status.LastRun {
			superseded = append(superseded, run)
		}
	}
	slices.SortFunc(ended, func(x, y *v1alpha1.ClusterUpgrade) int {
		return cmp.Or(x.CreationTimestamp.Compare(y.CreationTimestamp.Time), cmp.Compare(x.Name, y.Name))
	})
	excess := max(len(ended)-int(ptr.Deref(s.Spec.HistoryLimit, defaultHistoryLimit)), 0)
	return slices.Concat(ended[:excess], superseded)
}

// Version is a release of Kubernetes 1. The zero value means none.
type Version struct{ Minor, Patch uint }

// parseVersion reads a version as components report it, and drops any suffix.
func parseVersion(text string) (Version, error) {
	parsed, err := version.ParseGeneric(text)
	if err != nil || parsed.Major() != 1 || parsed.Minor() == 0 {
		return Version{}, fmt.Errorf("%q is not a Kubernetes version", text)
	}
	return Version{Minor: parsed.Minor(), Patch: parsed.Patch()}, nil
}

// String gives a version such as v1.34.3, or nothing for the zero value.
func (v Version) String() string {
	if v == (Version{}) {
		return ""
	}
	return fmt.Sprintf("v1.%d.%d", v.Minor, v.Patch)
}

func (v Version) compare(other Version) int {
	return cmp.Or(cmp.Compare(v.Minor, other.Minor), cmp.Compare(v.Patch, other.Patch))
}

// Cluster sums up the versions that a cluster runs.
type Cluster struct {
	// Oldest and Newest are over every component.
	Oldest, Newest Version
	// ControlPlane is the newest version in the control plane, or Newest if that is hidden.
	ControlPlane Version
	// Architectures are those of the nodes, by Go's names.
	Architectures []string
}

// Survey reads the versions of the kubelets and of the control plane's pods. Workers
// outside scope are left out, since no run of the schedule would ever bring them level.
func Survey(nodes []*corev1.Node, components []cluster.Component, scope *metav1.LabelSelector) (Cluster, error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(scope, &metav1.LabelSelector{}))
	if err != nil {
		return Cluster{}, fmt.Errorf("reading template.nodes: %w", err)
	}
	var c Cluster
	for _, node := range nodes {
		if err := c.addNode(node, selector); err != nil {
			return Cluster{}, err
		}
	}
	if c.Newest == (Version{}) {
		return Cluster{}, errors.New("no node reports a version")
	}
	for _, component := range components {
		// etcd has no version of ours, and an image may be named by its digest alone.
		if v, err := parseVersion(component.Version); err == nil {
			c.add(v, true)
		}
	}
	c.ControlPlane = cmp.Or(c.ControlPlane, c.Newest)
	return c, nil
}

func (c *Cluster) addNode(node *corev1.Node, scope labels.Selector) error {
	info := node.Status.NodeInfo
	controlPlane := gates.IsControlPlane(node)
	// A node has no version until its kubelet has first reported.
	if info.KubeletVersion == "" || !controlPlane && !scope.Matches(labels.Set(node.Labels)) {
		return nil
	}
	v, err := parseVersion(info.KubeletVersion)
	if err != nil {
		return fmt.Errorf("node %s: %w", node.Name, err)
	}
	c.add(v, controlPlane)
	if info.Architecture != "" && !slices.Contains(c.Architectures, info.Architecture) {
		c.Architectures = append(c.Architectures, info.Architecture)
		slices.Sort(c.Architectures)
	}
	return nil
}

func (c *Cluster) add(v Version, controlPlane bool) {
	if c.Oldest == (Version{}) || v.compare(c.Oldest) < 0 {
		c.Oldest = v
	}
	if v.compare(c.Newest) > 0 {
		c.Newest = v
	}
	if controlPlane && v.compare(c.ControlPlane) > 0 {
		c.ControlPlane = v
	}
}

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
