package machine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
)

// Announcement is an Event on the run, and a notification if it is news.
type Announcement struct {
	Reason  string
	Text    string
	Warning bool
	News    bool
}

// Announcements tells what changed between the stored status and the run's new one.
func Announcements(before *v1alpha1.ClusterUpgradeStatus, run *v1alpha1.ClusterUpgrade) []Announcement {
	if run.Spec.PlanOnly {
		return nil
	}
	return slices.Concat(announceStart(before, run), announceNodes(before, &run.Status), announceState(before, &run.Status))
}

func announceStart(before *v1alpha1.ClusterUpgradeStatus, run *v1alpha1.ClusterUpgrade) []Announcement {
	plan := &run.Status.Plan
	if before.Plan.Complete || !plan.Complete || plan.Blocked() || plan.NodeCount == 0 {
		return nil
	}
	work := "reboots"
	if run.Spec.Version != "" {
		work = fmt.Sprintf("%s to %s", plan.From, run.Spec.Version)
	}
	text := fmt.Sprintf("started: %s, on %s", work, words.Count(int(plan.NodeCount), "node"))
	return []Announcement{{Reason: "Started", Text: strings.Join(append([]string{text}, graveImpacts(plan)...), "; "), News: true}}
}

func announceNodes(before, after *v1alpha1.ClusterUpgradeStatus) []Announcement {
	var all []Announcement
	for _, node := range before.Active {
		if !runstate.PhaseOf(&node).Leaving() && !slices.Contains(runstate.Names(after.Active), node.Name) {
			all = append(all, Announcement{Reason: "NodeDone", Text: fmt.Sprintf("%s is done (%s)", node.Name, after.Progress), News: true})
		}
	}
	for _, node := range after.Unverified {
		if !slices.Contains(runstate.Names(before.Unverified), node.Name) {
			all = append(all, Announcement{Reason: "Unverified", Text: node.Name + " " + node.Message, Warning: true, News: true})
		}
	}
	if left := after.Backoff; left != nil && (before.Backoff == nil || before.Backoff.Node != left.Node) {
		all = append(all, Announcement{Reason: "Undrained", Text: left.Node + " is put back, and left for later: " + left.Message, Warning: true, News: true})
	}
	for _, note := range after.Notes {
		if !slices.Contains(before.Notes, note) {
			all = append(all, Announcement{Reason: "Noted", Text: note, Warning: true})
		}
	}
	return all
}

func announceState(before, after *v1alpha1.ClusterUpgradeStatus) []Announcement {
	if isStalled(after) && !isStalled(before) {
		return []Announcement{{Reason: "Stalled", Text: "has waited too long: " + after.Message, Warning: true, News: true}}
	}
	changed := before.Phase != after.Phase || before.Reason != after.Reason
	if after.Reason == v1alpha1.ReasonQueued {
		// Every run looks at the queue. Only what it then finds is worth telling.
		changed = !changed && before.Message != after.Message
	}
	if !changed {
		return nil
	}
	event := Announcement{Reason: string(cmp.Or(after.Reason, v1alpha1.ReasonPreparing)), Text: after.Message}
	switch {
	case after.Phase == v1alpha1.PhaseFailed:
		event.Warning, event.News = true, true
	case after.Phase.Ended():
		// A nightly look for reboots that finds none is no news.
		event.News = after.Plan.NodeCount > 0
	case after.Reason == v1alpha1.ReasonAwaitingApproval:
		event.News = true
	case after.Reason == v1alpha1.ReasonDrainBlocked:
		event.Warning = true
	case after.Phase == v1alpha1.PhaseRunning && after.Reason != v1alpha1.ReasonAPIError:
		// Work that goes as it should would cost several Events for each node.
		return nil
	}
	return []Announcement{event}
}

func isStalled(status *v1alpha1.ClusterUpgradeStatus) bool {
	return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.StalledCondition)
}
