package recovery_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

const scalableKind = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: databases.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Database, plural: databases}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
      subresources: {scale: {specReplicasPath: .spec.instances, statusReplicasPath: .status.instances}}
`

// ownedPod is on worker-1, and its controller never makes another.
func ownedPod(app string, owner metav1.OwnerReference) *corev1.Pod {
	template := cluster.PodTemplate(app)
	owner.Controller = new(true)
	template.Spec.NodeName, template.Namespace, template.Name, template.OwnerReferences = "worker-1", namespace, app+"-0", []metav1.OwnerReference{owner}
	return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

var _ = Describe("workloadsRecovered", func() {
	It("holds every other node from the return until the repair, across a restart", func(ctx context.Context) {
		pinned(ctx, namespace, "zigbee")
		loseDevice(ctx, func() {
			Consistently(cordon(ctx, "worker-2")).Should(Succeed(), "a pod that is tied to the node cannot be back yet")
		})
		Eventually(cordon(ctx, "worker-2")).Should(MatchError(ContainSubstring("since worker-1 returned")))
		lacking := beClosed("Deployment "+namespace+"/zigbee has 0 of 1 pods Ready", "Unschedulable", "node affinity/selector")
		Eventually(gate(ctx, "recovered", "worker-2")).Should(lacking)

		Expect(c.Nodegate(ctx, "status").Stdout).To(ContainSubstring("Gate recovered is closed: since worker-1 returned, Deployment"))
		metrics, err := release.Replicas[0].Metrics(ctx)
		Expect(cluster.SumSeries(metrics, "nodegate_gate_state", `kind="workloadsRecovered"`, `state="closed"`), err).To(BeEquivalentTo(1))

		restart(ctx, func() {})
		Eventually(cordon(ctx, "worker-2")).Should(MatchError(ContainSubstring("zigbee")))
		Consistently(cordon(ctx, "worker-2"), 2*stableFor).Should(MatchError(ContainSubstring("zigbee")))

		By("letting the damaged node be taken out, which forgives nothing")
		loseDevice(ctx, func() { Expect(cordon(ctx, "worker-2")()).To(MatchError(ContainSubstring("zigbee"))) })
		Consistently(cordon(ctx, "worker-2"), 2*stableFor).Should(MatchError(ContainSubstring("zigbee")))

		giveDevice(ctx)
		Eventually(cordon(ctx, "worker-2")).Should(Succeed())
	})

	It("misses nothing that is done while no replica leads", func(ctx context.Context) {
		pinned(ctx, namespace, "zigbee")
		killLeader(ctx)
		Eventually(cordon(ctx, "worker-1")).Should(Succeed())
		loseDevice(ctx)
		Eventually(gate(ctx, "recovered", "worker-2")).Should(beClosed("zigbee has 0 of 1"))
	})

	It("opens once the workload runs elsewhere, though the damaged node stays out", func(ctx context.Context) {
		pinned(ctx, namespace, "zigbee")
		loseDevice(ctx)
		Eventually(gate(ctx, "recovered", "worker-2")).Should(beClosed("zigbee has 0 of 1"))
		drain(ctx, "worker-1")
		rig.Kubectl(ctx, "label", "node", "worker-3", "device=there")
		Eventually(cordon(ctx, "worker-2")).Should(Succeed())
	})

	It("names another node that has gone down with the workload's pod", func(ctx context.Context) {
		pinned(ctx, namespace, "zigbee")
		loseDevice(ctx, func() {
			rig.Kubectl(ctx, "label", "node", "worker-3", "device=there")
			Expect(c.AwaitReady(ctx, namespace, "zigbee", 1)).To(HaveLen(1))
			Expect(c.SetReady(ctx, "worker-3", false)).To(Succeed())
			Expect(c.AwaitReady(ctx, namespace, "zigbee", 0)).To(BeEmpty())
		})
		Eventually(gate(ctx, "recovered", "worker-2")).Should(beClosed("zigbee has 0 of 1 pods Ready", "its node worker-3 is not Ready"))
	})

	It("asks a custom controller's scale how many pods it wants", func(ctx context.Context) {
		Expect(c.Apply(ctx, scalableKind).Err()).To(Succeed())
		Eventually(func() error {
			return c.Apply(ctx, "{apiVersion: example.com/v1, kind: Database, metadata: {name: pg, namespace: "+namespace+"}, spec: {instances: 1}}").Err()
		}).Should(Succeed())
		uid := rig.Kubectl(ctx, "get", "database/pg", "-n", namespace, "-o", "jsonpath={.metadata.uid}")
		Expect(c.Create(ctx, ownedPod("pg", metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Database", Name: "pg", UID: types.UID(uid)}))).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "pg", 1)).To(HaveLen(1))
		loseDevice(ctx)
		Eventually(gate(ctx, "recovered", "worker-2")).Should(beClosed("Database " + namespace + "/pg has 0 of 1 pods Ready, and no pod has been made"))
		rig.Kubectl(ctx, "scale", "database/pg", "-n", namespace, "--replicas=0")
		Eventually(cordon(ctx, "worker-2")).Should(Succeed())
	})

	It("names what it cannot tell to be missing", func(ctx context.Context) {
		giveDevice(ctx)
		model := cluster.Deployment(namespace, "driver", 1)
		model.Spec.Template.Spec.NodeSelector = map[string]string{"device": "there"}
		set := &appsv1.DaemonSet{ObjectMeta: model.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: model.Spec.Selector, Template: model.Spec.Template}}
		Expect(c.Apply(ctx, scalableKind).Err()).To(Succeed())
		Eventually(func() error {
			return c.Apply(ctx, "{apiVersion: example.com/v1, kind: Database, metadata: {name: pg, namespace: "+namespace+"}, spec: {}}").Err()
		}).Should(Succeed())
		uid := rig.Kubectl(ctx, "get", "database/pg", "-n", namespace, "-o", "jsonpath={.metadata.uid}")
		Expect(c.Create(ctx, set, ownedPod("pg", metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Database", Name: "pg", UID: types.UID(uid)}))).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "pg", 1)).To(HaveLen(1))
		Expect(c.AwaitReady(ctx, namespace, "driver", 1)).To(HaveLen(1))
		loseDevice(ctx)
		Eventually(gate(ctx, "recovered", "worker-2")).Should(beOpen("driver is left out with 0 of 1 pods, as it no longer selects the node", "pg is left out with 0 of 1 pods, as it has no scale"))
	})

	It("holds for a DaemonSet whose label went with a restart, until a person accepts that", func(ctx context.Context) {
		giveDevice(ctx)
		model := cluster.Deployment(namespace, "driver", 1)
		model.Spec.Template.Spec.NodeSelector = map[string]string{"device": "there"}
		Expect(c.Create(ctx, &appsv1.DaemonSet{ObjectMeta: model.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: model.Spec.Selector, Template: model.Spec.Template}})).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "driver", 1)).To(HaveLen(1))
		loseDevice(ctx, func() { Expect(c.Reboot(ctx, "worker-1")).To(Succeed()) })
		Eventually(gate(ctx, "recovered", "worker-2")).Should(beClosed("driver needs a label that went with the restart: device.", "nodegate override worker-1"))
		DeferCleanup(func(ctx context.Context) { rig.Kubectl(ctx, "delete", "gateoverrides", "--all") })
		tomorrow := time.Now().Add(24 * time.Hour).Format(time.RFC3339)
		Expect(c.Nodegate(ctx, "override", "worker-1", "--from="+tomorrow, "--for=5m", "--reason=not yet").Err()).To(Succeed())
		Consistently(cordon(ctx, "worker-2"), 2*stableFor).Should(MatchError(ContainSubstring("driver")))

		Expect(c.Nodegate(ctx, "override", "worker-1", "--for=5m", "--reason=the device has moved").Err()).To(Succeed())
		Eventually(cordon(ctx, "worker-2")).Should(Succeed())
	})

	It("yields to an override of the gate for one node", func(ctx context.Context) {
		pinned(ctx, namespace, "zigbee")
		loseDevice(ctx)
		DeferCleanup(func(ctx context.Context) { rig.Kubectl(ctx, "delete", "gateoverrides", "--all") })
		Expect(c.Nodegate(ctx, "override", "worker-2", "--gates=recovered", "--for=1h", "--reason=test").Err()).To(Succeed())
		Eventually(cordon(ctx, "worker-2")).Should(Succeed())
		Eventually(cordon(ctx, "worker-3")).Should(MatchError(ContainSubstring("since worker-1 returned")))
	})

	It("covers a StatefulSet", func(ctx context.Context) {
		giveDevice(ctx)
		model := cluster.Deployment(namespace, "db", 1)
		model.Spec.Template.Spec.NodeSelector = map[string]string{"device": "there"}
		set := &appsv1.StatefulSet{ObjectMeta: model.ObjectMeta, Spec: appsv1.StatefulSetSpec{Selector: model.Spec.Selector, Template: model.Spec.Template}}
		Expect(c.Create(ctx, set)).To(Succeed())
		DeferCleanup(func(ctx context.Context) { Expect(c.Client.Delete(ctx, set)).To(Succeed()) })
		Expect(c.AwaitReady(ctx, namespace, "db", 1)).To(HaveLen(1))
		loseDevice(ctx)
		Eventually(gate(ctx, "recovered", "worker-2")).Should(beClosed("StatefulSet " + namespace + "/db has 0 of 1 pods Ready (db-0"))
	})

	It("covers a DaemonSet's pod on the node, and what a custom controller owns", func(ctx context.Context) {
		model := cluster.Deployment(namespace, "agent", 1)
		set := &appsv1.DaemonSet{ObjectMeta: model.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: model.Spec.Selector, Template: model.Spec.Template}}
		Expect(c.Create(ctx, set, ownedPod("broker", metav1.OwnerReference{APIVersion: "example.org/v1", Kind: "Cluster", Name: "kafka", UID: "1"}))).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "agent", 3)).To(HaveLen(3))
		Expect(c.AwaitReady(ctx, namespace, "broker", 1)).To(HaveLen(1))

		rig.Kubectl(ctx, "cordon", "worker-1")
		rig.Kubectl(ctx, "annotate", "pods", "-n", namespace, "--field-selector=spec.nodeName=worker-1", cluster.NeverReady+"=true")
		rig.Kubectl(ctx, "uncordon", "worker-1")
		Eventually(gate(ctx, "recovered", "worker-2")).Should(beClosed("DaemonSet "+namespace+"/agent has 0 of 1", "Cluster "+namespace+"/kafka has 0 of 1"))
	})

	It("is not outrun by the quickest drain", func(ctx context.Context) {
		pinned(ctx, namespace, "zigbee")
		Expect(c.Nodegate(ctx, "drain", "worker-1", "--pod-selector=app").Err()).To(Succeed())
		rig.Kubectl(ctx, "patch", "node", "worker-1", "-p", `{"metadata":{"labels":{"device":null}},"spec":{"unschedulable":null}}`)
		Eventually(gate(ctx, "recovered", "worker-2")).Should(beClosed("zigbee has 0 of 1"))
	})

	DescribeTable("does not hold for a workload that meanwhile", func(ctx context.Context, command ...string) {
		pinned(ctx, namespace, "zigbee")
		loseDevice(ctx, func() { rig.Kubectl(ctx, append(command, "-n", namespace)...) })
		Eventually(cordon(ctx, "worker-2")).Should(Succeed())
	},
		Entry("was scaled down", "scale", "deployment/zigbee", "--replicas=0"),
		Entry("was deleted", "delete", "deployment/zigbee"),
		Entry("was rolled out", "patch", "deployment/zigbee", "-p", `{"spec":{"template":{"spec":{"nodeSelector":null}}}}`),
		Entry("was rolled out to a template that fails elsewhere", "patch", "deployment/zigbee", "-p",
			`{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null},"template":{"metadata":{"annotations":{"`+cluster.NeverReady+`":"true"}},"spec":{"nodeSelector":{"device":null,"kubernetes.io/hostname":"worker-3"}}}}}`),
	)

	It("does not hold for what was broken before, for Jobs and CronJobs, or for an ignored namespace", func(ctx context.Context) {
		Expect(c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ci"}})).To(Succeed())
		runner := pinned(ctx, "ci", "runner")
		DeferCleanup(func(ctx context.Context) { Expect(c.Client.Delete(ctx, runner)).To(Succeed()) })
		broken, job := cluster.Deployment(namespace, "broken", 1), cluster.Job(namespace, "job")
		broken.Spec.Template.Annotations[cluster.NeverReady], job.Spec.Template.Annotations[cluster.NeverEnds] = "true", "true"
		broken.Spec.Template.Spec.NodeSelector, job.Spec.Template.Spec.NodeSelector = runner.Spec.Template.Spec.NodeSelector, runner.Spec.Template.Spec.NodeSelector
		cron := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "nightly"}}
		cron.Spec.Schedule, cron.Spec.JobTemplate.Spec = "@yearly", cluster.Job(namespace, "nightly").Spec
		cron.Spec.JobTemplate.Spec.Template.Spec.NodeSelector = runner.Spec.Template.Spec.NodeSelector
		Expect(c.Create(ctx, broken, job, cron)).To(Succeed())
		rig.Kubectl(ctx, "create", "job", "tonight", "--from=cronjob/nightly", "-n", namespace)
		rig.Kubectl(ctx, "wait", "job/tonight", "--for=condition=Complete", "-n", namespace)
		DeferCleanup(func(ctx context.Context) { rig.Kubectl(ctx, "delete", "job/job", "-n", namespace) })
		Expect(c.AwaitReady(ctx, namespace, "job", 1)).To(HaveLen(1))
		Eventually(c.Pods).WithArguments(ctx, namespace, "broken").Should(ConsistOf(HaveField("Spec.NodeName", "worker-1")))
		loseDevice(ctx)
		Eventually(cordon(ctx, "worker-2")).Should(Succeed())
		Consistently(cordon(ctx, "worker-2"), 2*stableFor).Should(Succeed())
	})

	It("does not hold for a workload that an autoscaler has scaled down", func(ctx context.Context) {
		rig.Kubectl(ctx, "label", "nodes", "worker-1", "worker-3", "device=there")
		app := cluster.Deployment(namespace, "pair", 2)
		app.Spec.Template.Spec.NodeSelector = map[string]string{"device": "there"}
		app.Spec.Template.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
		Expect(c.Create(ctx, app)).To(Succeed())
		Expect(c.AwaitReady(ctx, namespace, "pair", 2)).To(HaveLen(2))
		loseDevice(ctx)
		Eventually(gate(ctx, "recovered", "worker-2")).Should(beClosed("pair has 1 of 2"))
		rig.Kubectl(ctx, "autoscale", "deployment/pair", "-n", namespace, "--max=1")
		Eventually(cordon(ctx, "worker-2")).Should(Succeed())
	})

	It("does not hold a first install for what happened before it", func(ctx context.Context) {
		pinned(ctx, namespace, "zigbee")
		failsOn(noForwarding, "worker-1")
		loseDevice(ctx)
		restart(ctx, func() {
			Expect(c.Reboot(ctx, "worker-1")).To(Succeed())
			rig.Kubectl(ctx, "delete", "configmap/nodegate-recovery", "-n", "nodegate")
		})
		Eventually(cordon(ctx, "worker-2")).Should(Succeed())
		Consistently(cordon(ctx, "worker-2"), 2*stableFor).Should(Succeed())
	})

	It("does not hold for a node that was removed on purpose", func(ctx context.Context) {
		pinned(ctx, namespace, "zigbee")
		drain(ctx, "worker-1")
		Expect(c.RemoveNodes(ctx, "worker-1")).To(Succeed())
		Consistently(cordon(ctx, "worker-2"), 2*stableFor).Should(Succeed())
	})
})
