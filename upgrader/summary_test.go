package upgrader

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

func TestOnlyAnUnexpectedWaitStallsAndItIsAnnouncedOnce(t *testing.T) {
	g := NewWithT(t)
	f := newFleet(&v1alpha1.ClusterUpgrade{}, nil)
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	news := func(reason v1alpha1.Reason, after time.Duration) []string {
		before := f.run.Status.DeepCopy()
		f.summarise(held(reason, "waiting"), metav1.NewTime(start.Add(after)))
		var texts []string
		for _, a := range announcements(before, f.run) {
			if a.news {
				texts = append(texts, a.text)
			}
		}
		return texts
	}

	g.Expect(news(v1alpha1.ReasonWindowOrSoak, 0)).To(BeEmpty())
	g.Expect(news(v1alpha1.ReasonWindowOrSoak, 20*time.Hour)).To(BeEmpty())
	g.Expect(news(v1alpha1.ReasonGatesClosed, 20*time.Hour)).To(BeEmpty(), "the clock starts when the window opens")
	g.Expect(news(v1alpha1.ReasonGatesClosed, 21*time.Hour)).To(BeEmpty())
	g.Expect(news(v1alpha1.ReasonGatesClosed, 22*time.Hour)).To(ConsistOf("has waited too long: waiting"))
	g.Expect(news(v1alpha1.ReasonGatesClosed, 23*time.Hour)).To(BeEmpty())
	g.Expect(isStalled(&f.run.Status)).To(BeTrue())
	news(v1alpha1.ReasonWindowOrSoak, 24*time.Hour)
	g.Expect(isStalled(&f.run.Status)).To(BeFalse())
}

func TestARunIsAnnouncedAsQueuedOnlyBehindAnother(t *testing.T) {
	g := NewWithT(t)
	f := newFleet(&v1alpha1.ClusterUpgrade{}, nil)
	say := func(message string) []announcement {
		before := f.run.Status.DeepCopy()
		f.summarise(held(v1alpha1.ReasonQueued, "%s", message), stamp())
		return announcements(before, f.run)
	}
	g.Expect(say("looking for other runs")).To(BeEmpty())
	g.Expect(say("run a goes first")).To(Equal([]announcement{{reason: "Queued", text: "run a goes first"}}))
	g.Expect(say("run a goes first")).To(BeEmpty())
}

func TestTheStatusOfFiveThousandNodesStaysSmall(t *testing.T) {
	f := newFleet(&v1alpha1.ClusterUpgrade{}, nil)
	status := &f.run.Status
	name := func(i int) string { return fmt.Sprintf("ip-10-20-30-%04d.eu-west-1.compute.internal", i) }
	for i := range 5000 {
		status.Done = nodeSet(status.Done).with(types.UID(name(i)))
		f.find(warning("drain", name(i), "%s", strings.Repeat("x", 5000)))
	}
	for i := range mostPlannedNodes {
		status.Plan.Nodes = append(status.Plan.Nodes, v1alpha1.PlannedNode{Name: name(i), Does: "kubeadm upgrade node, reboot if required"})
	}
	for i := range mostActive {
		node := v1alpha1.ActiveNode{Name: name(i), UID: types.UID(name(i)), BootID: name(i), Message: strings.Repeat("x", maxNodeMessage)}
		for range 50 {
			node.DaemonSets = append(node.DaemonSets, "monitoring/prometheus-node-exporter")
		}
		status.Active = append(status.Active, node)
	}
	encoded, err := json.Marshal(f.run)
	g := NewWithT(t)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(len(encoded)).To(BeNumerically("<", 256<<10))
}

func TestABlockerIsNeverCrowdedOutByWarnings(t *testing.T) {
	f := newFleet(&v1alpha1.ClusterUpgrade{}, nil)
	for i := range 2 * mostFindings {
		f.find(warning("drain", "", "%d", i))
	}
	f.find(blocker("disk", "last", "full"))
	NewWithT(t).Expect(f.run.Status.Plan.Blocked()).To(BeTrue())
}
