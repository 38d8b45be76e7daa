package observer

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestSuccessNeedsEverySelectedNode(t *testing.T) {
	toNew := func(r *run) { r.Spec.Version = "v1.34.3" }
	noWorkers := func(r *run) { r.Spec.Nodes = &metav1.LabelSelector{MatchLabels: map[string]string{"pool": "none"}} }
	byC := func(r *run) { r.Status.Active[0].Replacement = "c" }
	done, unseen := status("Succeeded", "done", toNew), unseenOn("a")
	// after follows an upgrade of all but a.
	after := func(rest ...change) []change {
		return slices.Concat([]change{running(toNew), node("cp-1", upgraded), node("cp-2", upgraded), node("b", upgraded)}, rest)
	}
	inPlace, removing := running(toNew, workingOn("a", "upgrade")), running(toNew, byReplacement, workingOn("a", "remove"), byC)
	cases{
		"all at the target":            {after(node("a", upgraded), done), ""},
		"one behind":                   {after(done), Success},
		"one NotReady":                 {after(node("a", upgraded, notReady), done), Success},
		"one NotReady after reboots":   {[]change{running(), node("a", notReady), status("Succeeded", "done")}, Success},
		"one NotReady after the end":   {after(node("a", upgraded), done, node("a", upgraded, notReady), done), ""},
		"one behind after an abort":    {after(status("Aborted", "over", toNew)), ""},
		"one not selected":             {after(status("Succeeded", "done", toNew, noWorkers)), ""},
		"a control plane not selected": {after(node("cp-1", upgraded, notReady), status("Succeeded", "done", toNew, noWorkers)), Success},
		"a waiting worker deleted":     {after(gone(node("a")), done), ""},
		"one lost":                     {after(inPlace, gone(node("a")), done), Success},
		"one lost and skipped":         {after(inPlace, gone(node("a")), status("Succeeded", "done", toNew, skipping("a"))), Success},
		"one lost and back":            {after(inPlace, gone(node("a")), node("a", again, upgraded), done), ""},
		"one replaced":                 {after(removing, node("c", upgraded), gone(node("a")), done), ""},
		"a replacement NotReady":       {after(removing, node("c", upgraded, notReady), gone(node("a")), done), Success},
		"a replacement gone first":     {after(removing, node("c", upgraded), gone(node("c", upgraded)), gone(node("a")), done), Success},
		"a replacement scaled away":    {after(removing, node("c", upgraded), gone(node("a")), running(toNew), gone(node("c", upgraded)), done), ""},
		"NotReady in the held write":   {after(node("a", upgraded), unseen, node("a", upgraded, notReady), done, gone(unseen)), ""},
		"NotReady in the write before": {after(node("a", upgraded), unseen, node("a", upgraded, notReady), gone(unseen), done), Success},
	}.judge(t)
}
