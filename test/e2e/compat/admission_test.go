package compat_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
)

// question is a cordon that both releases must judge alike.
type question struct {
	about, user, node string
	// want is the verdict's summary.
	want string
}

var questions = []question{
	{"an alert, a pod and a window", "bob", "edge-1", "refused by everyone: alerts backups night"},
	{"an alert's own node", "bob", "edge-2", "refused by everyone: night"},
	{"an override that names a node", "bob", "edge-3", "allowed by everyone:"},
	{"a group that is only warned", "operator", "edge-1", "allowed by people: night"},
	{"a user who is only audited", "trainee", "edge-1", "allowed by trial: night"},
	{"a soak after a reboot, and a freeze", "operator", "database-2", "refused by databases: settled holidays"},
	{"a budget that a cordon and a Job fill", "bob", "storage-3", "refused by storage: storage"},
}

type storedAdmission struct {
	users     map[string]*cluster.User
	verdicts  map[question]verdict
	overrides []v1alpha1.GateOverride
	// protected is a pod on the node whose cordon bob was refused.
	protected *corev1.Pod
}

// verdict is the output of nodegate check, without its wording and the age of its data.
type verdict struct {
	Allowed             bool
	State, Rule, Action string
	Gates               []struct{ Name, Kind, State, OpensAt, Override string }
}

// summary ends with the gates that are not open.
func (v verdict) summary() string {
	text := "refused by " + v.Rule + ":"
	if v.Allowed {
		text = "allowed by " + v.Rule + ":"
	}
	for _, gate := range v.Gates {
		switch gate.State {
		case "open":
		case "closed":
			text += " " + gate.Name
		default:
			text += " " + gate.Name + "=" + gate.State
		}
	}
	return text
}

// pool describes name-1, name-2 and so on.
func pool(name string, count int) []cluster.Node {
	nodes := make([]cluster.Node, count)
	for i := range nodes {
		nodes[i] = cluster.Node{Name: fmt.Sprintf("%s-%d", name, i+1), Version: oldKubelet, Labels: map[string]string{"pool": name}}
	}
	return nodes
}

func gatedNodes() []cluster.Node {
	return slices.Concat(pool("edge", 3), pool("storage", 3), pool("database", 2))
}

func (s *scene) policy() string {
	values := map[string]string{
		"PROMETHEUS": s.Prometheus.URL, "NAMESPACE": s.namespace, "DISTANT_DAY": time.Now().AddDate(0, 0, 3).Weekday().String(),
	}
	return os.Expand(read("testdata/policy.yaml"), func(name string) string { return values[name] })
}

func (s *scene) storeAdmission(ctx context.Context) {
	a := &s.admission
	a.users = map[string]*cluster.User{}
	for name, group := range map[string]string{"alice": "staff", "bob": "staff", "trainee": "staff", "operator": "oidc:ops"} {
		a.users[name] = must(s.As(name, group))
		Expect(s.Grant(ctx, "cluster-admin", name)).To(Succeed())
	}
	Expect(s.Prometheus.Fire(ctx, "DiskFull", map[string]string{"severity": "critical", "node": "edge-2"})).To(Succeed())
	Expect(s.Prometheus.Fire(ctx, "Experiment", map[string]string{"severity": "warning", "team": "sandbox"})).To(Succeed())
	s.startPod(ctx, "backup", "edge-1")
	a.protected = s.startPod(ctx, "files", "storage-3")

	Eventually(cordon).WithContext(ctx).WithArguments(a.users["alice"], "storage-1").Should(Succeed())
	Expect(s.startUpgradeJob(ctx, a.users["alice"], "storage-2")).To(Succeed())
	Expect(cordon(ctx, a.users["bob"], "storage-3")).To(MatchError(ContainSubstring("storage is closed")))
	Eventually(s.evictProtected).WithContext(ctx).WithArguments("bob").Should(MatchError(ContainSubstring("was refused")))

	// A quick reboot leaves no dated trace on the Node, so only the history can hold the soak.
	Expect(s.Reboot(ctx, "database-1")).To(Succeed())

	succeed(s.oldNodegate(ctx, "override", "edge-3", "--gates=alerts,night", "--for=1d", "--reason=bad DIMM"))
	succeed(s.oldNodegate(ctx, "freeze", "--gates=holidays", "--for=2d", "--reason=year end"))
	// From here on, only a slot lets anyone at these nodes.
	succeed(s.oldNodegate(ctx, "freeze", "storage-1", "storage-2", "--for=3d", "--reason=resilvering"))
	a.overrides = s.overrides(ctx)
}

func (s *scene) recordVerdicts(ctx context.Context) {
	a := &s.admission
	a.verdicts = map[question]verdict{}
	for _, q := range questions {
		Eventually(func() string {
			a.verdicts[q] = s.check(ctx, s.release.binary, q)
			return a.verdicts[q].summary()
		}).Should(Equal(q.want), "the old release, about %s", q.about)
	}
}

func (s *scene) describeAdmission() {
	a := &s.admission
	for _, q := range questions {
		It("decides the same about "+q.about, func(ctx context.Context) {
			Eventually(s.check).WithContext(ctx).WithArguments("nodegate", q).Should(Equal(a.verdicts[q]))

			answer := Succeed()
			if _, closed, _ := strings.Cut(q.want, ": "); !a.verdicts[q].Allowed {
				answer = MatchError(ContainSubstring(strings.Fields(closed)[0] + " is closed"))
			}
			Eventually(cordon).WithContext(ctx).WithArguments(a.users[q.user], q.node, client.DryRunAll).Should(answer)
		})
	}

	It("keeps each override's author, reason and end", func(ctx context.Context) {
		Expect(a.overrides).To(HaveLen(3))
		for _, override := range a.overrides {
			Expect(override.Spec.Author).To(Equal("kubernetes-admin"))
			Expect(s.overrides(ctx)).To(ContainElement(HaveField("Spec", override.Spec)))
		}
	})

	It("lets the actor who cordoned a node go on under a freeze, and nobody else", func(ctx context.Context) {
		Expect(s.startUpgradeJob(ctx, a.users["bob"], "storage-1", client.DryRunAll)).To(MatchError(ContainSubstring("alice")))
		Expect(s.startUpgradeJob(ctx, a.users["alice"], "storage-1", client.DryRunAll)).To(Succeed())
	})

	It("lets the actor whose Job holds a node go on under a freeze, and nobody else", func(ctx context.Context) {
		Expect(cordon(ctx, a.users["bob"], "storage-2", client.DryRunAll)).To(MatchError(ContainSubstring("resilvering")))
		Expect(cordon(ctx, a.users["alice"], "storage-2", client.DryRunAll)).To(Succeed())
	})

	It("still keeps the user whose cordon was refused from that node's pods", func(ctx context.Context) {
		Expect(s.evictProtected(ctx, "bob")).To(MatchError(ContainSubstring("your cordon of storage-3 was refused")))
		Expect(s.evictProtected(ctx, "alice")).To(Succeed())
		Eventually(func() error { return a.users["bob"].Client.Delete(ctx, a.protected, client.DryRunAll) }).
			Should(MatchError(ContainSubstring("your cordon of storage-3 was refused")))
	})

	It("frees a slot when its node is uncordoned", func(ctx context.Context) {
		succeed(a.users["alice"].Kubectl(ctx, "uncordon", "storage-1"))
		Eventually(cordon).WithContext(ctx).WithArguments(a.users["bob"], "storage-3", client.DryRunAll).Should(Succeed())
	})
}

func (s *scene) check(ctx context.Context, program string, q question) (v verdict) {
	GinkgoHelper()
	result := cluster.Run(s.admission.users[q.user].Command(ctx, program, "check", q.node, "--output=json"))
	Expect(json.Unmarshal([]byte(result.Stdout), &v)).To(Succeed(), result.Output())
	return v
}

func (s *scene) overrides(ctx context.Context) []v1alpha1.GateOverride {
	GinkgoHelper()
	var list v1alpha1.GateOverrideList
	Expect(s.Client.List(ctx, &list)).To(Succeed())
	return list.Items
}

// cordon does without kubectl, which exits 0 when it is refused.
func cordon(ctx context.Context, user *cluster.User, name string, options ...client.PatchOption) error {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	return user.Client.Patch(ctx, node, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`)), options...)
}

func (s *scene) startUpgradeJob(ctx context.Context, user *cluster.User, node string, options ...client.CreateOption) error {
	job := cluster.Job(s.namespace, "patch-"+node)
	job.Labels = map[string]string{"nodegate.dev/upgrade": "true", "nodegate.dev/target-node": node}
	job.Spec.Template.Annotations[cluster.NeverEnds] = "true"
	job.Spec.Template.Spec.NodeSelector = map[string]string{"pool": "edge"}
	return user.Client.Create(ctx, job, options...)
}

func (s *scene) evictProtected(ctx context.Context, user string) error {
	return s.admission.users[user].Clientset.PolicyV1().Evictions(s.namespace).Evict(ctx, &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: s.namespace, Name: s.admission.protected.Name},
		DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}},
	})
}

// startPod runs a Deployment's one pod on the node. Once evicted, it runs nowhere else.
func (s *scene) startPod(ctx context.Context, name, node string) *corev1.Pod {
	GinkgoHelper()
	app := cluster.Deployment(s.namespace, name, 1)
	app.Spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
	Expect(s.Create(ctx, app)).To(Succeed())
	return &must(s.AwaitReady(ctx, s.namespace, name, 1))[0]
}
