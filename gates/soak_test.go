package gates

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/gates/internal/history"
)

func born(t time.Time) nodeOption {
	return func(n *corev1.Node) {
		n.CreationTimestamp, n.UID = metav1.NewTime(t), "new"
	}
}

func TestSoak(t *testing.T) {
	const gate = "soak: {duration: 10m}"
	returned := func(ago time.Duration) nodeOption { return readiness(corev1.ConditionTrue, noon.Add(-ago)) }
	runGateCases(t, map[string]gateCase{
		"the latest change counts": {gate, world{nodes: nodes(node("a", returned(9*time.Minute)), node("b", returned(time.Minute)))}, "a",
			Closed, "b became Ready at 2026-06-10T11:59:00Z, less than 10m ago"},
		"just over":       {gate, world{nodes: nodes(node("a", returned(10*time.Minute)))}, "a", Open, "a became Ready at 2026-06-10T11:50:00Z"},
		"a fresh cluster": {gate, world{nodes: nodes(node("a", born(noon.Add(-5*time.Minute)), returned(time.Minute)))}, "a", Open, "no node has changed"},
		"outside the selector": {"soak: {duration: 10m, nodes: gpu}", world{nodes: nodes(node("a", label("gpu", "")), node("b", returned(0)))}, "a",
			Open, "no node has changed"},
		"an empty selection": {"soak: {duration: 10m, nodes: gpu}", world{nodes: fleet(1, 0)}, "", Unknown, "no node matches gpu"},
	})
}

func TestANodesOwnChangesDoNotHoldTheRequestToTakeIt(t *testing.T) {
	policy, flapping := oneGate(t, "soak: {duration: 10m}"), node("a", readiness(corev1.ConditionTrue, noon))
	ask := func(operation Operation, otherReturned time.Duration) Result {
		w := world{nodes: nodes(flapping, node("b", readiness(corev1.ConditionTrue, noon.Add(-otherReturned))))}
		return Decide(policy, w.snapshot(t, policy), Request{Operation: operation, Node: NodeOf(flapping)}, noon).Gates[0]
	}
	expectResult(t, ask(OperationTake, time.Hour), Open, "b changed at 2026-06-10T11:00:00Z")
	expectResult(t, ask(OperationTake, time.Minute), Closed, "b changed at 2026-06-10T11:59:00Z, less than 10m ago")
	expectResult(t, ask(OperationReboot, time.Hour), Closed, "a became Ready at 2026-06-10T12:00:00Z, less than 10m ago")
}

func TestWhatStartsASoak(t *testing.T) {
	joining := []nodeOption{born(noon), readiness(corev1.ConditionFalse, noon), bootID("")}
	joined := []nodeOption{born(noon), readiness(corev1.ConditionTrue, noon.Add(time.Hour))}
	newKubelet := func(n *corev1.Node) { n.Status.NodeInfo.KubeletVersion = "v1.34.3" }
	replacing := func(n *corev1.Node) { n.Annotations = map[string]string{ReplacesAnnotation: "old"} }
	year := 365 * 24 * time.Hour
	// Each sighting comes an hour after the last, from noon.
	cases := map[string]struct {
		sightings [][]nodeOption
		want      string
	}{
		"nothing":                            {[][]nodeOption{{}, {}, {cordoned}}, ""},
		"a reboot that left Ready alone":     {[][]nodeOption{{}, {bootID("second")}, {bootID("second")}}, "rebooted 13:00"},
		"a new kubelet":                      {[][]nodeOption{{}, {newKubelet}}, "got a new kubelet 13:00"},
		"going down":                         {[][]nodeOption{{}, {notReady}}, "became NotReady 13:00"},
		"a flap between two sightings":       {[][]nodeOption{{}, {readiness(corev1.ConditionTrue, noon)}}, "became Ready 13:00"},
		"joining, however slowly":            {[][]nodeOption{joining, joined}, ""},
		"a reboot soon after joining":        {[][]nodeOption{joining, joined, append(joined[:2:2], bootID("second"))}, "rebooted 14:00"},
		"a new node under an old name":       {[][]nodeOption{{}, append(joining[:2:2], bootID("other")), joined}, ""},
		"taking another's place":             {[][]nodeOption{joined, append(joined[:2:2], replacing), joined}, "replaced another node 14:00"},
		"first seen taking a place":          {[][]nodeOption{append(joined[:2:2], replacing)}, "replaced another node 12:00"},
		"a first boot ID":                    {[][]nodeOption{{bootID("")}, {}}, ""},
		"a node's clock a year ahead":        {[][]nodeOption{{}, {readiness(corev1.ConditionTrue, noon.Add(year))}}, "became Ready 13:00"},
		"a node's clock a year behind":       {[][]nodeOption{{}, {readiness(corev1.ConditionTrue, noon.Add(-year))}}, "became Ready 13:00"},
		"a future transition at first sight": {[][]nodeOption{{readiness(corev1.ConditionTrue, noon.Add(year))}}, ""},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			records, got := history.History{}, ""
			for i, options := range c.sightings {
				records = records.After(nodes(node("a", options...)), noon.Add(time.Duration(i)*time.Hour))
			}
			if record := records["a"]; !record.ChangedAt.IsZero() {
				got = record.Change + record.ChangedAt.Format(" 15:04")
			}
			NewWithT(t).Expect(got).To(Equal(c.want))
		})
	}
}

var rebootedA = nodes(node("a", bootID("second")))
