package gatekeeper_test

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/test/cluster"
)

const planCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: plans.upgrade.cattle.io}
spec:
  group: upgrade.cattle.io
  scope: Namespaced
  names: {kind: Plan, plural: plans}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`

// pausedJob has the labels, the placement and the pause of that controller's Jobs.
func pausedJob(plan, node, version string) *batchv1.Job {
	job := cluster.Job(namespace, "apply-"+plan+"-on-"+node)
	template := &job.Spec.Template
	template.Labels["upgrade.cattle.io/controller"], template.Labels["upgrade.cattle.io/plan"] = "system-upgrade-controller", plan
	template.Labels["upgrade.cattle.io/node"], template.Labels["upgrade.cattle.io/version"] = node, version
	template.Labels["plan.upgrade.cattle.io/"+plan] = "hash"
	job.Labels = template.Labels
	job.Spec.Completions, job.Spec.Parallelism, job.Spec.ActiveDeadlineSeconds = new(int32(1)), new(int32(0)), new(int64(900))
	template.Annotations[cluster.NeverEnds] = "true"
	template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
	template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	return job
}

func awaiting(plan string, job *batchv1.Job) *batchv1.Job {
	job.Spec.Template.Spec.InitContainers = []corev1.Container{{Name: "prepare", Image: "example.com/upgrade:1", Args: []string{"prepare", plan}}}
	return job
}

func (a actor) start(ctx context.Context, job *batchv1.Job) error {
	return a.Client.Patch(ctx, job, client.RawPatch(types.StrategicMergePatchType, []byte(`{"spec":{"parallelism":1}}`)))
}

func setPlan(ctx context.Context, name, applying string) {
	GinkgoHelper()
	Expect(c.Apply(ctx, planCRD).Err()).To(Succeed())
	Eventually(func() error {
		return c.Apply(ctx, fmt.Sprintf(`{apiVersion: upgrade.cattle.io/v1, kind: Plan, metadata: {namespace: %s, name: %s},
spec: {nodeSelector: {}}, status: {latestHash: hash, applying: [%s]}}`, namespace, name, applying)).Err()
	}).Should(Succeed())
}

var _ = Describe("system-upgrade-controller, in a namespace that nobody listed,", func() {
	const installed, next = "v1.33.4", "v1.34.3-k3s1"
	BeforeEach(func(ctx SpecContext) {
		usePolicy(ctx, oneAtATime)
		alice.awaitGates(ctx, "worker-1", gates.Open)
	})

	It("starts two nodes' Jobs one at a time, and the one that waits spends none of its deadline", func(ctx SpecContext) {
		first, second, third := pausedJob("agent", "worker-1", next), pausedJob("agent", "worker-2", next), pausedJob("agent", "worker-3", next)
		Expect(alice.Create(ctx, first, second)).To(Succeed())
		setPlan(ctx, "agent", "worker-1, worker-2")
		Expect(alice.start(ctx, first)).To(Succeed())
		Expect(alice.start(ctx, second)).To(beRefused("worker-1 is in maintenance"))
		podOf(ctx, first)
		other := pausedJob("reboot", "worker-1", next)
		Expect(alice.Create(ctx, other)).To(Succeed())
		Expect(alice.start(ctx, other)).To(beRefused("Plan " + namespace + "/agent is working on worker-1"))

		By("passing its pod's cordon, and creating no Job that it would only delete")
		pods := newActor(ctx, "system:serviceaccount:"+namespace+":default", "cluster-admin")
		usePolicy(ctx, shut)
		bob.awaitGates(ctx, "worker-1", gates.Closed, "shut")
		Expect(pods.cordon(ctx, "worker-1")).To(Succeed())
		finishJob(ctx, first)
		Expect(alice.uncordon(ctx, "worker-1")).To(Succeed())
		Expect(alice.Create(ctx, third)).To(beRefused("the Job of worker-2 has yet to start"))
		Expect(c.Client.Get(ctx, client.ObjectKeyFromObject(second), second)).To(Succeed())
		Expect(second.Status.StartTime).To(BeNil())
		Expect(second.OwnerReferences).To(ConsistOf(HaveField("Kind", "MutatingWebhookConfiguration")))

		usePolicy(ctx, oneAtATime)
		Eventually(alice.start).WithArguments(ctx, second).Should(Succeed())
		Expect(second.OwnerReferences).To(BeEmpty())
		Expect(podOf(ctx, second).Spec.NodeName).To(Equal("worker-2"))
		Expect(alice.Create(ctx, third)).To(Succeed())
	})

	It("leaves the slot to the control plane that its workers wait for", func(ctx SpecContext) {
		server, agent := pausedJob("server", "cp-1", next), awaiting("server", pausedJob("agent", "worker-1", next))
		Expect(alice.Create(ctx, agent, server)).To(Succeed())
		Expect(alice.start(ctx, agent)).To(beRefused(`waits for plan "server"`, "cp-1 is at v1.33.4"))
		Expect(alice.start(ctx, server)).To(Succeed())
		Expect(c.SetKubeletVersion(ctx, "cp-1", "v1.34.3+k3s1")).To(Succeed())
		Eventually(alice.start).WithArguments(ctx, agent).Should(beRefused("cp-1 is in maintenance"))

		finishJob(ctx, server)
		Eventually(alice.start).WithArguments(ctx, agent).Should(Succeed())
		Expect(podOf(ctx, agent).Spec.NodeName).To(Equal("worker-1"))
	})

	It("does so at the version that the control plane has already", func(ctx SpecContext) {
		agent := awaiting("server", pausedJob("agent", "worker-1", installed))
		setPlan(ctx, "agent", "worker-1")
		Expect(alice.Create(ctx, agent)).To(Succeed())
		Expect(alice.start(ctx, agent)).To(beRefused(`waits for plan "server"`), "that Plan may be applied next")
		setPlan(ctx, "server", "cp-1")
		Expect(alice.start(ctx, agent)).To(beRefused(`waits for plan "server"`))
		setPlan(ctx, "server", "")
		Expect(alice.start(ctx, agent)).To(Succeed())
	})

	It("lets a Plan through that says it disrupts nothing", func(ctx SpecContext) {
		usePolicy(ctx, shut)
		alice.awaitGates(ctx, "worker-1", gates.Closed)
		job := pausedJob("config", "worker-1", next)
		job.Labels["nodegate.dev/upgrade"] = "false"
		Expect(alice.Create(ctx, job)).To(Succeed())
		Expect(alice.start(ctx, job)).To(Succeed())
		podOf(ctx, job)
	})

	It("cannot be imitated by a tenant to use up the budget", func(ctx SpecContext) {
		Expect(c.Apply(ctx, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: tenant},
rules: [{apiGroups: [batch], resources: [jobs], verbs: [create, patch]}]}`).Err()).To(Succeed())
		tenant, job := newActor(ctx, "tenant", "tenant"), pausedJob("agent", "worker-1", next)
		Expect(tenant.Create(ctx, job)).To(Succeed())
		Expect(tenant.start(ctx, job)).To(Succeed())
		Expect(bob.cordon(ctx, "worker-2")).To(Succeed())
	})
})
