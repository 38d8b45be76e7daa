package runclient

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

func runFromYAML(t *testing.T, manifest string) *v1alpha1.ClusterUpgrade {
	t.Helper()
	run := &v1alpha1.ClusterUpgrade{}
	NewWithT(t).Expect(yaml.UnmarshalStrict([]byte(manifest), run)).To(Succeed())
	return run
}

func TestPlanGivesUpOnlyOnAControllerThatNeverAnswered(t *testing.T) {
	g := NewWithT(t)
	steady, longAgo := &follower{notify: func(string) {}}, time.Now().Add(-time.Hour)
	g.Expect(planWaiter(steady, time.Now())(runFromYAML(t, "{}"))).To(Succeed())
	g.Expect(planWaiter(steady, longAgo)(runFromYAML(t, "status: {phase: Running}"))).To(Succeed())
	g.Expect(planWaiter(steady, longAgo)(runFromYAML(t, "{}"))).To(MatchError(ContainSubstring("no controller answered")))

	afterAnOutage := &follower{notify: func(string) {}, backAt: time.Now()}
	g.Expect(planWaiter(afterAnOutage, longAgo)(runFromYAML(t, "{}"))).To(Succeed())
}

func TestFailureThatWasJustRetriedDoesNotEndTheFollowing(t *testing.T) {
	g := NewWithT(t)
	run := runFromYAML(t, "{metadata: {generation: 1}, status: {phase: Failed, observedGeneration: 1}}")
	g.Expect(Settled(run)).To(BeTrue())
	run.Generation++
	g.Expect(Settled(run)).To(BeFalse())
}

func TestRebootSelectsExactlyTheNamedNodes(t *testing.T) {
	g := NewWithT(t)
	var nodes []metav1.PartialObjectMetadata
	for name, hostname := range map[string]string{"a.internal": "a", "b1": "b", "b2": "b", "bare": ""} {
		nodes = append(nodes, metav1.PartialObjectMetadata{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: hostname}},
		})
	}
	g.Expect(HostnameSelector(nodes, []string{"a.internal"})).To(WithTransform(metav1.FormatLabelSelector, Equal("kubernetes.io/hostname in (a)")))
	g.Expect(HostnameSelector(nodes, []string{"b1"})).Error().To(MatchError(ContainSubstring("b2 would be rebooted too")))
	g.Expect(HostnameSelector(nodes, []string{"bare"})).Error().To(MatchError(ContainSubstring("has no kubernetes.io/hostname label")))
	g.Expect(HostnameSelector(nodes, []string{"a"})).Error().To(MatchError(`there is no node named "a"`))
}
