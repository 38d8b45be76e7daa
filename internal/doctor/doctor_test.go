package doctor

import (
	"errors"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/admission"
	"github.com/nodegate/nodegate/internal/kured"
)

func decode[T any](text string) T {
	var value T
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		panic(err)
	}
	return value
}

func readyOn(nodes ...string) (pods []corev1.Pod) {
	for _, node := range nodes {
		pods = append(pods, decode[corev1.Pod](`{spec: {nodeName: `+node+`}, status: {conditions: [{type: Ready, status: "True"}]}}`))
	}
	return pods
}

func publish(f *Facts, policy string) {
	f.published.value = &admission.Published{At: f.now, Policy: new(decode[gates.Policy](policy)), Snapshot: &gates.Snapshot{}}
}

func runKured(f *Facts, container string) {
	f.kureds.set(kured.InManifest([]byte(`{kind: DaemonSet, metadata: {name: kured}, spec: {template: {spec: {containers: [`+container+`]}}}}`), "kube-system"))
}

func newFacts() *Facts {
	f := &Facts{now: time.Now(), install: install{new(decode[appsv1.Deployment](`{metadata: {namespace: ops, name: gate}, spec: {replicas: 2}}`))}}
	f.nodes.value = make([]corev1.Node, 2)
	return f
}

func TestChecks(t *testing.T) {
	chain, _, err := cert.GenerateSelfSignedCertKey("gate.ops.svc", nil, nil)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	withoutConfigurations := func(f *Facts) {
		f.validating.err = apierrors.NewNotFound(corev1.Resource("any"), "gate")
		f.mutating.err = f.validating.err
	}
	for name, test := range map[string]struct {
		check func(*Facts) []Finding
		set   func(*Facts)
		level Level
		says  string
	}{
		"no Ready replica":     {checkReplicas, func(f *Facts) { f.pods.value = make([]corev1.Pod, 2) }, Fail, "no replica is Ready"},
		"a replica short":      {checkReplicas, func(f *Facts) { f.pods.value = readyOn("a") }, Warn, "1 of 2"},
		"replicas on one node": {checkReplicas, func(f *Facts) { f.pods.value = readyOn("a", "a") }, Warn, "all replicas are on a"},
		"a cluster of one node": {checkReplicas, func(f *Facts) {
			f.pods.value, f.nodes.value = readyOn("a", "a"), f.nodes.value[:1]
		}, OK, "2 Ready on 1 node"},
		"no node to probe": {checkWebhook, func(*Facts) {}, Unknown, "no node is Ready"},
		"a refusal is an answer": {checkWebhook, func(f *Facts) {
			f.probe = probe{node: "a", answered: true, err: errors.New("denied")}
		}, OK, "reached nodegate"},
		"another webhook is down": {checkWebhook, func(f *Facts) {
			f.probe = probe{node: "a", err: apierrors.NewInternalError(errors.New(`failed calling webhook "x.example.com"`))}
		}, Unknown, "x.example.com"},
		"an empty Secret": {checkCertificate, func(*Facts) {}, Fail, "gate-tls holds no certificate"},
		"an overdue renewal": {checkCertificate, func(f *Facts) {
			withoutConfigurations(f)
			f.certificate.value, f.now = chain, f.now.Add(360*24*time.Hour)
		}, Warn, "has not been renewed"},
		"defaults that are switched off": {checkPolicy, func(f *Facts) {
			f.policy.value = &corev1.ConfigMap{Data: map[string]string{gates.PolicyKey: "{action: warn, defaults: [{annotations: {a: b}}]}"}}
		}, Warn, "no effect"},
		"a stale state": {checkGates, func(f *Facts) { publish(f, "gates: []"); f.now = f.now.Add(time.Hour) }, Fail, "last published"},
		"an override does not hide a broken source": {checkGates, func(f *Facts) {
			publish(f, "gates: [{name: nodes, nodesReady: {}}]")
			f.published.value.Snapshot.Overrides = []gates.Override{{Name: "all", State: gates.Open, Until: f.now.Add(time.Hour)}}
		}, Fail, "nodes is unknown"},
		"a freeze of a gate that does not exist": {checkGates, func(f *Facts) {
			publish(f, "gates: []")
			f.published.value.Snapshot.Overrides = []gates.Override{{Name: "holidays", State: gates.Closed, Gates: []string{"alert"}}}
		}, Warn, `gateoverride/holidays: there is no gate "alert"`},
		"an override that has ended": {checkGates, func(f *Facts) {
			publish(f, "gates: []")
			f.published.value.Snapshot.Overrides = []gates.Override{{Name: "old", Nodes: []string{"gone"}, Until: f.now.Add(-time.Hour)}}
		}, OK, "the policy has none"},
		"a lone Prometheus": {checkGates, func(f *Facts) {
			publish(f, `gates: [{name: alerts, alerts: {prometheus: {url: "http://localhost:9090"}}}]`)
			f.prometheus.value = readyOn("node3")
		}, Warn, "one replica, on node3"},
		"PDBs at zero for now, or on an operator's behalf": {checkPDBs, func(f *Facts) {
			f.pdbs.value = decode[[]policyv1.PodDisruptionBudget](`[{status: {expectedPods: 3, desiredHealthy: 2, currentHealthy: 2}}, {},
  {metadata: {ownerReferences: [{apiVersion: longhorn.io/v1beta2}]}, status: {expectedPods: 1, desiredHealthy: 1}}]`)
		}, OK, "3 checked"},
		"a PDB that cannot be computed": {checkPDBs, func(f *Facts) {
			f.pdbs.value = decode[[]policyv1.PodDisruptionBudget](`[{metadata: {namespace: a, name: b}, status: {conditions: [{type: DisruptionAllowed, reason: SyncFailed}]}}]`)
		}, Warn, "cannot be computed: a/b"},
		"a fresh cordon": {checkCordons, func(f *Facts) {
			f.nodes.value[0].Spec = corev1.NodeSpec{Unschedulable: true, Taints: []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, TimeAdded: new(metav1.Now())}}}
		}, OK, "no node"},
		"many cordons of unknown age": {checkCordons, func(f *Facts) {
			for i := range 100 {
				f.nodes.value = append(f.nodes.value, decode[corev1.Node](fmt.Sprintf("{metadata: {name: n%d}, spec: {unschedulable: true}}", i)))
			}
		}, Warn, "n4 (by someone, time not recorded) and 95 more"},
		"two control-plane nodes out, with no budget": {checkOutOfService, func(f *Facts) {
			publish(f, "gates: []")
			f.nodes.value = decode[[]corev1.Node](`[{metadata: {name: dead, labels: {node-role.kubernetes.io/control-plane: ""}}}]`)
			f.published.value.Snapshot.Slots = map[string]gates.Slot{"lost": {Labels: f.nodes.value[0].Labels}}
		}, Fail, "2 control-plane nodes are out of service: dead"},
		"kured forced by its environment": {checkNeighbours, func(f *Facts) {
			runKured(f, `{image: "kured:1.20.0", args: [--force-reboot=false], env: [{name: KURED_FORCE_REBOOT, value: "true"}]}`)
		}, Warn, "kube-system/kured"},
		"kured that can skip its lock": {checkNeighbours, func(f *Facts) {
			runKured(f, `{image: kured, args: [--force-reboot, --lock-ttl=1h, --concurrency=2]}`)
		}, Fail, "no gate then holds it"},
		"kured behind a script": {checkNeighbours, func(f *Facts) { runKured(f, `{image: kured, command: [sh, start.sh]}`) }, Unknown, "could not check kured"},
		"kured not forced":      {checkNeighbours, func(f *Facts) { runKured(f, `{image: kured, args: [--force-reboot=false]}`) }, OK, "no tool"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFacts()
			test.set(f)
			NewWithT(t).Expect(test.check(f)).To(ContainElement(And(HaveField("Level", test.level), HaveField("Message", ContainSubstring(test.says)))))
		})
	}
}

func TestWhatCouldNotBeReadIsNeverOK(t *testing.T) {
	f, denied := newFacts(), errors.New("denied")
	for _, err := range []*error{
		&f.pods.err, &f.nodes.err, &f.validating.err, &f.mutating.err, &f.certificate.err, &f.policy.err,
		&f.published.err, &f.denied.err, &f.hostPod.err, &f.pdbs.err, &f.kureds.err,
	} {
		*err = denied
	}
	report := Examine(f)
	g := NewWithT(t)
	g.Expect(report.Level).To(Equal(Unknown))
	g.Expect(report.Findings).To(And(HaveLen(len(checks)), HaveEach(HaveField("Message", "could not check: denied"))))
}

func TestOnlyThisClustersMachinesWithATimeoutAreNamed(t *testing.T) {
	machine := func(name, spec string) unstructured.Unstructured {
		return decode[unstructured.Unstructured](`{apiVersion: v1, kind: Machine, metadata: {name: ` + name + `}, spec: {` + spec + `}}`)
	}
	NewWithT(t).Expect(withDrainTimeout([]unstructured.Unstructured{
		machine("new", "providerID: ours, deletion: {nodeDrainTimeoutSeconds: 60}"),
		machine("old", "providerID: ours, nodeDrainTimeout: 1m"),
		machine("patient", "providerID: ours, nodeDrainTimeout: 0s"),
		machine("elsewhere", "providerID: theirs, nodeDrainTimeout: 1m"),
		machine("unborn", "nodeDrainTimeout: 1m"),
	}, []corev1.Node{{}, {Spec: corev1.NodeSpec{ProviderID: "ours"}}})).To(ConsistOf("new", "old"))
}
