package gates

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/internal/kube"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/gates/internal/history"
)

// noon is a Wednesday.
var noon = at("2026-06-10T12:00:00Z")

func at(text string) time.Time {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return t
}

func mustParse(t testing.TB, text string) *Policy {
	t.Helper()
	policy, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("the policy is invalid:\n%v", err)
	}
	return policy
}

// oneGate is a policy whose only gate is named g.
func oneGate(t testing.TB, settings string) *Policy {
	t.Helper()
	return mustParse(t, "gates: [{name: g, "+settings+"}]")
}

type nodeOption func(*corev1.Node)

// node makes a node that has been Ready for a month.
func node(name string, options ...nodeOption) *corev1.Node {
	born := metav1.NewTime(noon.AddDate(0, -1, 0))
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: born, Labels: map[string]string{}}}
	n.Status.NodeInfo = corev1.NodeSystemInfo{BootID: "first", KubeletVersion: "v1.33.4"}
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: born}}
	for _, option := range options {
		option(n)
	}
	return n
}

func readiness(status corev1.ConditionStatus, since time.Time) nodeOption {
	return func(n *corev1.Node) {
		n.Status.Conditions[0].Status, n.Status.Conditions[0].LastTransitionTime = status, metav1.NewTime(since)
	}
}

func label(key, value string) nodeOption { return func(n *corev1.Node) { n.Labels[key] = value } }
func bootID(id string) nodeOption        { return func(n *corev1.Node) { n.Status.NodeInfo.BootID = id } }
func cordoned(n *corev1.Node)            { n.Spec.Unschedulable = true }

var (
	notReady     = readiness(corev1.ConditionUnknown, noon.Add(-time.Minute))
	controlPlane = label("node-role.kubernetes.io/control-plane", "")
)

func nodes(list ...*corev1.Node) []*corev1.Node { return list }

// world is a cluster as plain data, summarized as the collector would.
type world struct {
	nodes      []*corev1.Node
	pods       []*corev1.Pod
	daemonSets []*appsv1.DaemonSet
	// slots names the nodes in admitted maintenance.
	slots []string
}

func (w world) view() *view {
	nodes := mapped(w.nodes, trimNode)
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	v := newView(nodes, &kube.Memo[nodeFacts]{}, nil, noon)
	v.pods, v.daemonSets, v.history = mapped(w.pods, trimPod), mapped(w.daemonSets, trimDaemonSet), history.History{}.After(nodes, noon)
	return &v
}

// snapshot goes through JSON, as the one that nodegate check reads does.
func (w world) snapshot(t testing.TB, policy *Policy) *Snapshot {
	t.Helper()
	v := w.view()
	snapshot := &Snapshot{data: map[string]data{}, Slots: map[string]Slot{}}
	for i := range policy.Gates {
		if c, ok := policy.Gates[i].Condition.(watchedCondition); ok {
			put(snapshot, &policy.Gates[i], c.summarize(v))
		}
	}
	for _, name := range w.slots {
		snapshot.Slots[name] = Slot{Labels: budgetLabels(policy, kube.NodeNamed(v.nodes, name).Labels)}
	}
	text, err := json.Marshal(snapshot)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	published := &Snapshot{}
	NewWithT(t).Expect(json.Unmarshal(text, published)).To(Succeed())
	return published
}

func put(snapshot *Snapshot, gate *Gate, r data) {
	r.Hash, r.At = gate.hash(), noon
	snapshot.data[gate.Name] = r
}

// gateCase is one question to one gate. An empty target stands for none.
type gateCase struct {
	settings string
	world    world
	target   string
	state    State
	evidence string
}

func runGateCases(t *testing.T, cases map[string]gateCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			policy := oneGate(t, c.settings)
			result := Survey(policy, c.world.snapshot(t, policy), NodeOf(kube.NodeNamed(c.world.view().nodes, c.target)), noon)[0]
			expectResult(t, result, c.state, c.evidence)
		})
	}
}

func expectResult(t testing.TB, result Result, state State, evidence string) {
	t.Helper()
	if result.State != state || result.Evidence != evidence {
		t.Errorf("\n got %s: %s\nwant %s: %s", result.State, result.Evidence, state, evidence)
	}
}

func evaluateData(policy *Policy, r data) Result {
	snapshot := &Snapshot{data: map[string]data{}}
	put(snapshot, &policy.Gates[0], r)
	return Survey(policy, snapshot, &Node{Name: "a"}, noon)[0]
}

// conditionOf is that of the policy's first gate.
func conditionOf[C Condition](policy *Policy) C {
	condition, _ := policy.Gates[0].Condition.(C)
	return condition
}
