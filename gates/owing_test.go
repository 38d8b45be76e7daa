package gates

import (
	"testing"
	"time"

	"github.com/nodegate/nodegate/internal/kube"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodegate/nodegate/internal/noderecord"
)

const (
	recoveredGate = "workloadsRecovered: {}"
	smokeGate     = "smokeTest: {}"
	lackingPod    = "Deployment a/b has 0 of 1 pods Ready"
)

// recordOf is that of two nodes, a and b, which owe nothing but what a has been given.
func recordOf(ofA noderecord.Taken, smoke ...noderecord.Smoke) *noderecord.Record {
	record := &noderecord.Record{
		AllTaken: true, Taken: map[string]noderecord.Taken{"a": ofA}, Smoke: map[string]noderecord.Smoke{},
		Boots: map[string]string{"a": noderecord.BootOf(node("a")), "b": noderecord.BootOf(node("b"))},
	}
	for _, test := range smoke {
		record.Smoke["a"] = test
	}
	return record
}

func surveyRecord(t *testing.T, settings string, a *corev1.Node, record *noderecord.Record, target string) Result {
	t.Helper()
	policy, w := oneGate(t, settings), world{nodes: nodes(a, node("b"))}
	snapshot := &Snapshot{data: map[string]data{}}
	put(snapshot, &policy.Gates[0], conditionOf[recordedCondition](policy).summarizeRecord(w.view(), record))
	return Survey(policy, snapshot, NodeOf(kube.NodeNamed(w.nodes, target)), noon)[0]
}

func TestWhatARecordSays(t *testing.T) {
	awaited := noderecord.Taken{WasCordoned: true, Workloads: []noderecord.Workload{{}}}
	lacking := noderecord.Taken{WasCordoned: true, ReturnedAt: noon.Add(-time.Hour), Workloads: []noderecord.Workload{{Fault: lackingPod}}}
	rebooted, namesake := node("a", bootID("second")), node("a", func(n *corev1.Node) { n.UID = "another" })
	failed := noderecord.Smoke{Boot: noderecord.BootOf(rebooted), State: noderecord.SmokeFailed, Evidence: "dns failed"}
	passedBefore := noderecord.Smoke{Boot: noderecord.BootOf(node("a")), State: noderecord.SmokeDone}
	const nothingMissing, mendable = "no workload is missing from a node that was taken", "a has yet to recover, and may be taken out to be mended"
	for name, c := range map[string]struct {
		settings string
		a        *corev1.Node
		record   *noderecord.Record
		target   string
		state    State
		evidence string
		settling bool
	}{
		"no record of workloads":           {recoveredGate, node("a"), &noderecord.Record{}, "b", Unknown, "nodegate has not begun to record workloads", false},
		"no record of boots":               {smokeGate, node("a"), &noderecord.Record{}, "b", Unknown, "nodegate has not begun to test nodes", false},
		"still out":                        {recoveredGate, node("a", cordoned), recordOf(awaited), "b", Open, nothingMissing, false},
		"back before the record knows":     {recoveredGate, node("a"), recordOf(awaited), "b", Closed, "since a returned, 1 workload must prove stable", true},
		"damaged":                          {recoveredGate, node("a"), recordOf(lacking), "b", Closed, "since a returned, " + lackingPod, false},
		"being mended":                     {recoveredGate, node("a", cordoned), recordOf(lacking), "b", Closed, "since a returned, " + lackingPod, false},
		"the damaged node itself":          {recoveredGate, node("a"), recordOf(lacking), "a", Open, mendable, false},
		"and by the other gate":            {smokeGate, node("a"), recordOf(lacking), "a", Open, mendable, false},
		"the same name on a new install":   {recoveredGate, namesake, recordOf(lacking), "b", Closed, "since a returned, " + lackingPod, false},
		"rebooted before the record knows": {smokeGate, rebooted, recordOf(awaited), "b", Closed, "a: its smoke test has not begun", true},
		"passed on an earlier boot":        {smokeGate, rebooted, recordOf(awaited, passedBefore), "b", Closed, "a: its smoke test has not begun", true},
		"failed":                           {smokeGate, rebooted, recordOf(awaited, failed), "b", Closed, "a: dns failed", false},
	} {
		t.Run(name, func(t *testing.T) {
			result := surveyRecord(t, c.settings, c.a, c.record, c.target)
			expectResult(t, result, c.state, c.evidence)
			NewWithT(t).Expect(result.Settling).To(Equal(c.settling))
		})
	}
}

func TestANodeOnWhichAnothersPodFailsIsMendableOnlyIfItWasTakenLately(t *testing.T) {
	g := NewWithT(t)
	record := recordOf(noderecord.Taken{ReturnedAt: noon, Workloads: []noderecord.Workload{{Fault: lackingPod, FailsOn: "b"}}})
	g.Expect(surveyRecord(t, recoveredGate, node("a"), record, "b").State).To(Equal(Closed), "or the patch would follow the pod from node to node")
	record.Recovered = map[string]noderecord.Recovered{"b": {At: noon}}
	g.Expect(surveyRecord(t, recoveredGate, node("a"), record, "b").State).To(Equal(Open))
}

func TestADamagedNodeIsNotHeldByTheSoakThatItBegan(t *testing.T) {
	g, policy := NewWithT(t), mustParse(t, "gates: [{name: settled, soak: {duration: 10m}}, {name: smoke, "+smokeGate+"}]")
	w := world{nodes: nodes(node("a", bootID("second"), readiness(corev1.ConditionTrue, noon.Add(-time.Minute))), node("b"))}
	snapshot := w.snapshot(t, policy)
	g.Expect(Survey(policy, snapshot, &Node{Name: "a"}, noon)[0].State).To(Equal(Closed))
	put(snapshot, &policy.Gates[1], (&SmokeTest{}).summarizeRecord(w.view(), recordOf(noderecord.Taken{})))
	g.Expect(Survey(policy, snapshot, &Node{Name: "a"}, noon)).To(HaveEach(HaveField("State", Open)))
	g.Expect(Survey(policy, snapshot, &Node{Name: "b"}, noon)).To(HaveEach(HaveField("State", Closed)))
	g.Expect(snapshot.Unproven(policy)).To(ConsistOf("a"))
}

func TestARecordThatNobodyKeepsOpensNothing(t *testing.T) {
	g, policy := NewWithT(t), oneGate(t, smokeGate)
	for evidence, record := range map[string]string{
		"there is no ConfigMap nodegate-recovery yet": "",
		"stale data":          `{"at": "2026-06-10T12:00:00Z", "boots": {}}`,
		"reading record.json": "{",
	} {
		client := fake.NewClientset(node("a"))
		if record != "" {
			g.Expect(client.Tracker().Add(&corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Namespace: "nodegate", Name: noderecord.Name}, Data: map[string]string{noderecord.Key: record},
			})).To(Succeed())
		}
		collector := NewCollector(client, policy, Options{})
		go collector.Run(t.Context())
		g.Eventually(func() []Result { return Survey(policy, collector.Snapshot(), nil, time.Now()) }, time.Minute).
			Should(ConsistOf(And(HaveField("State", Unknown), HaveField("Evidence", HavePrefix(evidence)))))
	}
}

func TestAPolicyHasOneGateOfEachKindOfRecovery(t *testing.T) {
	_, err := Parse([]byte("gates: [{name: a, smokeTest: {}}, {name: b, smokeTest: {timeout: 1m}}]"))
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("gates[1]: a policy can have only one smokeTest gate")))
}
