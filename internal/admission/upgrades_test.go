package admission

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
)

func TestWhenOurRunExplainsAMismatchOfVersions(t *testing.T) {
	start := time.Date(2027, 1, 4, 3, 0, 0, 0, time.UTC)
	lasting, ended := []gates.Period{{From: start}}, []gates.Period{{From: start, Until: start.Add(time.Hour + time.Second)}}
	for name, tc := range map[string]struct {
		from, done, oldest string
		phase              v1alpha1.Phase
		want               []gates.Period
	}{
		"before its first node":     {"v1.33.4", "", "v1.33.4", v1alpha1.PhaseRunning, nil},
		"under way":                 {"v1.33.4", "a", "v1.33.4", v1alpha1.PhaseRunning, lasting},
		"a patch":                   {"v1.34.1", "a", "v1.33.4", v1alpha1.PhaseRunning, nil},
		"finished":                  {"v1.33.4", "a", "v1.34.3", v1alpha1.PhaseSucceeded, nil},
		"an old node joined later":  {"v1.33.4", "a", "v1.33.4", v1alpha1.PhaseSucceeded, ended},
		"aborted, with nodes to do": {"v1.33.4", "a", "v1.33.4", v1alpha1.PhaseAborted, lasting},
	} {
		u, run := newUpgrades(), &v1alpha1.ClusterUpgrade{}
		for _, version := range []string{tc.oldest, "v1.34.3"} {
			u.observeNode(nil, &corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: version}}})
		}
		run.Spec.Version, run.Status.Plan.From, run.Status.Done, run.Status.Phase = "v1.34.3", tc.from, tc.done, tc.phase
		if run.Status.StartTime = new(metav1.NewTime(start)); tc.phase.Ended() {
			run.Status.CompletionTime = new(metav1.NewTime(start.Add(time.Hour)))
		}
		u.observeRun("run", run)
		NewWithT(t).Expect(u.periods()).To(Equal(tc.want), name)
	}
}
