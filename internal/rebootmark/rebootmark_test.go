package rebootmark_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/internal/rebootmark"
)

func TestAMarkKeepsItsTimeUntilTheNodeBootsOrItsFinderSeesNoNeed(t *testing.T) {
	g, node := NewWithT(t), &corev1.Node{}
	at := time.Date(2027, 1, 12, 0, 0, 0, 0, time.UTC)
	first := at.Add(time.Hour)
	look := func(schedule string, found rebootmark.Finding) rebootmark.Mark {
		at = at.Add(time.Hour)
		mark := rebootmark.After(node, schedule, found, at)
		node.Annotations = map[string]string{rebootmark.Annotation: mark.Text()}
		return rebootmark.Of(node)
	}
	required := rebootmark.Finding{Required: true}
	g.Expect(look("a", required).RequiredSince).To(Equal(first))
	g.Expect(look("a", rebootmark.Finding{Problem: "no answer"})).To(And(HaveField("RequiredSince", first), HaveField("UnknownSince", at)))
	g.Expect(look("a", required)).To(And(HaveField("RequiredSince", first), HaveField("UnknownSince", BeZero())))
	g.Expect(look("b", rebootmark.Finding{}).RequiredSince).To(Equal(first))
	g.Expect(look("a", rebootmark.Finding{})).To(BeZero())

	look("a", required)
	node.Status.NodeInfo.BootID = "next"
	g.Expect(rebootmark.Of(node)).To(BeZero())
	g.Expect(look("a", required).RequiredSince).To(Equal(at))
}

func FuzzMark(f *testing.F) {
	f.Add(`{"schedule":"a","bootID":"this","requiredSince":"2027-01-12T00:00:00Z"}`)
	f.Add(`{"schedule":"b","bootID":"earlier","unknownSince":"2027-01-12T00:00:00+01:00","problem":"no answer"}`)
	f.Fuzz(func(t *testing.T, text string) {
		g, node := NewWithT(t), &corev1.Node{}
		node.Annotations, node.Status.NodeInfo.BootID = map[string]string{rebootmark.Annotation: text}, "this"
		g.Expect(rebootmark.Of(node)).To(Or(BeZero(), HaveField("BootID", "this")))

		mark := rebootmark.After(node, "a", rebootmark.Finding{Required: true}, time.Unix(1, 0))
		g.Expect(mark.IsRequired()).To(BeTrue(), "no annotation may hide a reboot that was found")
	})
}
