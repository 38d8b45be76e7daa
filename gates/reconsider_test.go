package gates

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const nothing, certain, possible = "", "certain", "may be the drain's"

func moved(name string) bool { return slices.Contains([]string{"shop", "shop/web", "shop/db"}, name) }

func objection(policy *Policy, snapshot *Snapshot) string {
	switch objections := Reconsider(policy, snapshot, runBy("one", ""), moved, noon); {
	case len(objections) == 0:
		return nothing
	case objections[0].MayBeOwn:
		return possible
	}
	return certain
}

func TestASecondLookAtTheCluster(t *testing.T) {
	unready := func(namespace, name string) world {
		return world{nodes: nodes(node("a"), node("b")), pods: []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: corev1.PodSpec{NodeName: "b"}}}}
	}
	calm, sick := world{nodes: nodes(node("a", cordoned), node("b"))}, world{nodes: nodes(node("a", cordoned), node("b", notReady))}
	ours := Claim{Actor: Actor{Work: "one"}, Operation: OperationReboot, Cleared: true}
	excused := ours
	excused.Overridden = []string{"g"}
	for name, c := range map[string]struct {
		gate      string
		world     world
		claims    []Claim
		overrides []Override
		want      string
	}{
		"nothing new":                   {"budget: {}", calm, []Claim{ours}, nil, nothing},
		"a freeze":                      {"budget: {}", calm, []Claim{ours}, []Override{aFreeze}, certain},
		"a freeze of a window":          {"window: {from: 2am, to: 6am}", calm, []Claim{ours}, []Override{{Name: "f", State: Closed, Gates: []string{"g"}}}, certain},
		"a window that shut":            {"window: {from: 2am, to: 6am}", calm, []Claim{ours}, nil, nothing},
		"a soak that began":             {"soak: {duration: 1h}", sick, []Claim{ours}, nil, nothing},
		"another node died":             {"nodesReady: {}", sick, []Claim{ours}, nil, certain},
		"and filled the budget":         {"budget: {}", sick, []Claim{ours}, nil, certain},
		"an override that has ended":    {"budget: {}", sick, []Claim{excused}, nil, nothing},
		"somebody else's cordon":        {"budget: {}", calm, []Claim{ours, {Operation: OperationCordon, HoldsCordon: true}}, nil, certain},
		"a moved pod's replacement":     {"podsReady: {namespace: shop}", unready("shop", "web-5d8f7c9b4-x2x9z"), []Claim{ours}, nil, nothing},
		"a pod with a name that's near": {"podsReady: {namespace: shop}", unready("shop", "web-admin-5d8f7c9b4-x2x9z"), []Claim{ours}, nil, possible},
	} {
		t.Run(name, func(t *testing.T) {
			policy := oneGate(t, c.gate)
			snapshot := c.world.snapshot(t, policy)
			snapshot.Slots, snapshot.Overrides = map[string]Slot{"a": {Claims: c.claims}}, c.overrides
			NewWithT(t).Expect(objection(policy, snapshot)).To(Equal(c.want))
		})
	}
}

func TestASecondLookAtAlerts(t *testing.T) {
	type alerts = []model.LabelSet
	for name, c := range map[string]struct {
		firing alerts
		want   string
	}{
		"about the drained node":       {alerts{{"node": "a"}}, nothing},
		"about one in maintenance":     {alerts{{"node": "busy"}}, nothing},
		"about another node":           {alerts{{"node": "a"}, {"node": "b"}}, certain},
		"about a moved Deployment":     {alerts{{"namespace": "shop", "deployment": "web", "pod": "exporter-0", "node": "b"}}, nothing},
		"about a moved pod":            {alerts{{"namespace": "shop", "pod": "db-1"}}, nothing},
		"from a moved exporter":        {alerts{{"namespace": "shop", "pod": "db-1", "instance": "10.0.0.1:9283", "job": "db"}}, possible},
		"about its namesake elsewhere": {alerts{{"namespace": "bank", "pod": "db-1"}}, possible},
		"about nothing that it names":  {alerts{{"node": "a"}, {"namespace": "shop"}}, possible},
	} {
		t.Run(name, func(t *testing.T) {
			policy := oneGate(t, "alerts: {prometheus: {url: 'http://127.0.0.1:1'}}")
			rule := alerting("Trouble")
			for _, labels := range c.firing {
				rule.Alerts = append(rule.Alerts, servedAlert{labels.Merge(model.LabelSet{"alertname": "Trouble"}), "firing", noon})
			}
			snapshot := &Snapshot{data: map[string]data{}, Slots: map[string]Slot{"busy": {}}}
			put(snapshot, &policy.Gates[0], serving(rule).poll(t, Alerts{}))
			NewWithT(t).Expect(objection(policy, snapshot)).To(Equal(c.want))
		})
	}
}

func TestAPrometheusThatTheDrainMovedDoesNotObject(t *testing.T) {
	for address, want := range map[string]string{
		"{url: 'http://prometheus.shop.svc:9090'}":                     nothing,
		"{service: {namespace: shop, name: prometheus, port: '9090'}}": nothing,
		"{url: 'http://shop.monitoring.svc:9090'}":                     possible,
	} {
		NewWithT(t).Expect(objection(oneGate(t, "alerts: {prometheus: "+address+"}"), nil)).To(Equal(want), address)
	}
}
