package gates_test

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodegate/nodegate/gates"
)

func exampleNode(name string, ready corev1.ConditionStatus) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
	}
}

func Example() {
	target := exampleNode("worker-1", corev1.ConditionTrue)
	client := fake.NewClientset(target, exampleNode("worker-2", corev1.ConditionFalse))

	policy, err := gates.Parse([]byte(`gates: [{name: nodes, nodesReady: {}}]`))
	if err != nil {
		panic(err)
	}
	snapshot, err := gates.Collect(context.Background(), client, policy, gates.Options{})
	if err != nil {
		panic(err)
	}
	request := gates.Request{Operation: gates.OperationReboot, Node: gates.NodeOf(target)}
	verdict := gates.Decide(policy, snapshot, request, time.Now())

	fmt.Println(verdict.Allowed, verdict.Gates[0].Evidence)
	// Output: false worker-2 is NotReady (0 allowed)
}

func ExampleParse() {
	_, err := gates.Parse([]byte(`
gates:
  - name: night
    window: {from: 2am, to: 6am, timezone: Europe/London}
rules:
  - {name: kured, gates: [nigth]}
`))
	fmt.Println(err)
	// Output:
	// line 4: gates[0].window.timezone: unknown field; did you mean "timeZone"?
	// line 6: rules[0].gates[0]: there is no gate "nigth"; did you mean "night"?
}

func ExampleCheck() {
	policy, err := gates.Parse([]byte(`gates: [{name: backup, custom: {check: backups, with: {database: orders}}}]`))
	if err != nil {
		panic(err)
	}
	backups := func(_ context.Context, with map[string]string) (gates.Answer, error) {
		return gates.Answer{Open: false, Evidence: with["database"] + " is being backed up"}, nil
	}
	options := gates.Options{Checks: map[string]gates.Check{"backups": backups}}
	snapshot, err := gates.Collect(context.Background(), fake.NewClientset(), policy, options)
	if err != nil {
		panic(err)
	}
	result := gates.Survey(policy, snapshot, nil, time.Now())[0]
	fmt.Println(result.Name, result.State, result.Evidence)
	// Output: backup closed orders is being backed up
}

func ExampleCollector_Blocker() {
	client := fake.NewClientset(exampleNode("worker-1", corev1.ConditionTrue))
	policy, err := gates.Parse([]byte(`gates: [{name: settled, soak: {duration: 1d}}]`))
	if err != nil {
		panic(err)
	}
	collector := gates.NewCollector(client, policy, gates.Options{History: gates.ConfigMapHistory(client, "kured", "soak-history")})
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go collector.Run(ctx)
	<-collector.Synced()

	fmt.Println(collector.Blocker("worker-1").IsBlocked())
	// Output: false
}
