package upgrader

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/words"
)

// announcement is an Event on the run, and a notification if it is news.
type announcement struct {
	reason  string
	text    string
	warning bool
	news    bool
}

// announcements tells what changed between the stored status and the run's new one.
func announcements(before *v1alpha1.ClusterUpgradeStatus, run *v1alpha1.ClusterUpgrade) []announcement {
	if run.Spec.PlanOnly {
		return nil
	}
	return slices.Concat(announceStart(before, run), announceNodes(before, &run.Status), announceState(before, &run.Status))
}

func announceStart(before *v1alpha1.ClusterUpgradeStatus, run *v1alpha1.ClusterUpgrade) []announcement {
	plan := &run.Status.Plan
	if before.Plan.Complete || !plan.Complete || plan.Blocked() || plan.NodeCount == 0 {
		return nil
	}
	work := "reboots"
	if run.Spec.Version != "" {
		work = fmt.Sprintf("%s to %s", plan.From, run.Spec.Version)
	}
	return []announcement{{reason: "Started", text: fmt.Sprintf("started: %s, on %s", work, words.Count(int(plan.NodeCount), "node")), news: true}}
}

func announceNodes(before, after *v1alpha1.ClusterUpgradeStatus) []announcement {
	var all []announcement
	for _, node := range before.Active {
		if !node.Leaving && !slices.Contains(activeNames(after.Active), node.Name) {
			all = append(all, announcement{reason: "NodeDone", text: fmt.Sprintf("%s is done (%s)", node.Name, after.Progress), news: true})
		}
	}
	for _, node := range after.Unverified {
		if !slices.Contains(activeNames(before.Unverified), node.Name) {
			all = append(all, announcement{reason: "Unverified", text: node.Name + " " + node.Message, warning: true, news: true})
		}
	}
	for _, note := range after.Notes {
		if !slices.Contains(before.Notes, note) {
			all = append(all, announcement{reason: "Noted", text: note, warning: true})
		}
	}
	return all
}

func announceState(before, after *v1alpha1.ClusterUpgradeStatus) []announcement {
	if isStalled(after) && !isStalled(before) {
		return []announcement{{reason: "Stalled", text: "has waited too long: " + after.Message, warning: true, news: true}}
	}
	changed := before.Phase != after.Phase || before.Reason != after.Reason
	if after.Reason == v1alpha1.ReasonQueued {
		// Every run looks for its turn. Only what it then finds is worth telling.
		changed = !changed && before.Message != after.Message
	}
	if !changed {
		return nil
	}
	event := announcement{reason: string(cmp.Or(after.Reason, v1alpha1.ReasonPreparing)), text: after.Message}
	switch {
	case after.Phase == v1alpha1.PhaseFailed:
		event.warning, event.news = true, true
	case after.Phase.Ended():
		// A nightly look for reboots that finds none is no news.
		event.news = after.Plan.NodeCount > 0
	case after.Reason == v1alpha1.ReasonAwaitingApproval:
		event.news = true
	case after.Reason == v1alpha1.ReasonDrainBlocked:
		event.warning, event.news = true, true
	case after.Reason == v1alpha1.ReasonPreparing || after.Reason == v1alpha1.ReasonRestoring:
		return nil
	}
	return []announcement{event}
}

func isStalled(status *v1alpha1.ClusterUpgradeStatus) bool {
	return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.StalledCondition)
}

func (p *pass) announce(all []announcement) {
	const maxEventNote = 1024
	for _, a := range all {
		kind := corev1.EventTypeNormal
		if a.warning {
			kind = corev1.EventTypeWarning
		}
		p.events.Eventf(p.run, nil, kind, a.reason, "Run", "%s", bounded(a.text, maxEventNote))
		if a.news {
			p.notifier.Send(fmt.Sprintf("Run %s: %s", p.run.Name, a.text))
		}
	}
}
