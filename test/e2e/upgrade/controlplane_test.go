package upgrade_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/test/cluster"
)

// asKubeadm gives the cluster the ConfigMap by which kubeadm is known.
func asKubeadm(ctx context.Context) {
	GinkgoHelper()
	config := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "kubeadm-config"},
		Data:       map[string]string{"ClusterConfiguration": "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"},
	}
	Expect(c.Create(ctx, config)).To(Succeed())
	DeferCleanup(func(ctx context.Context) error { return c.Client.Delete(ctx, config) })
}

func addStaticPod(ctx context.Context, component, node, version string) {
	GinkgoHelper()
	Expect(c.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "kube-system", Name: component + "-" + node,
			Labels:      map[string]string{"tier": "control-plane", "component": component},
			Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "hash"},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "example.com:5000/" + component + ":" + version}}},
	})).To(Succeed())
}

// withBackup creates a snapshot CronJob, and returns the spec of a run that uses it.
func withBackup(ctx context.Context, namespace string) string {
	GinkgoHelper()
	backup := &batchv1.CronJob{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "backup"},
		Spec: batchv1.CronJobSpec{
			Schedule: "@yearly", Suspend: new(true),
			JobTemplate: batchv1.JobTemplateSpec{Spec: cluster.Job(namespace, "backup").Spec},
		},
	}
	Expect(c.Create(ctx, backup)).To(Succeed())
	DeferCleanup(func(ctx context.Context) error { return c.Client.Delete(ctx, backup) })
	return "version: " + newVersion + "\nexecutor: {job: {template: " + template + "}}\nsnapshot: {cronJob: {namespace: " + namespace + ", name: backup}}"
}

var _ = Describe("the control plane", func() {
	It("is saved first, and then upgraded one node at a time while etcd is healthy", func(ctx context.Context) {
		addNodes(ctx, cluster.Nodes(3, 0, oldVersion)...)
		asKubeadm(ctx)
		for _, node := range nodes(ctx) {
			addStaticPod(ctx, "kube-apiserver", node.Name, oldVersion)
			addStaticPod(ctx, "etcd", node.Name, "3.6.5-0")
		}
		upgradeAPIServer := func(node string) {
			kubectl(ctx, "set", "image", "-n", "kube-system", "pod/kube-apiserver-"+node, "main=example.com:5000/kube-apiserver:"+newVersion)
		}
		steps.probeWith(func(string, *host.Facts) {})
		steps.on("snapshot", func(context.Context, cluster.Step) cluster.StepResult {
			return cluster.StepResult{Message: host.Report{Snapshot: &host.SnapshotFile{Path: "/backup/etcd.db", Bytes: 42, SHA256: "abc"}}.Encode()}
		})
		upgrade := start(ctx, "version: "+newVersion+"\nkubeadm: {applyFlags: [--etcd-upgrade=false]}\ntimeouts: {verify: 20s}")

		By("not taking a new kubelet for a new API server")
		first := steps.await("upgrade cp-1")
		upgrade.says(ctx, "has succeeded, but the node is not at")
		kubectl(ctx, "annotate", "pod", "-n", "kube-system", "etcd-cp-3", cluster.NeverReady+"=true")
		upgradeAPIServer("cp-1")

		By("holding the second while a member of etcd is unwell")
		Expect(upgrade.await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonNodeUnhealthy).Message).To(ContainSubstring("etcd on cp-3"))
		Expect(steps.titles()).To(Equal([]string{"snapshot cp-1", "upgrade cp-1"}))
		kubectl(ctx, "annotate", "pod", "-n", "kube-system", "etcd-cp-3", cluster.NeverReady+"-")
		second := steps.await("upgrade cp-2")
		upgradeAPIServer("cp-2")
		steps.await("upgrade cp-3")
		upgradeAPIServer("cp-3")

		Expect(upgrade.succeeds(ctx).Snapshot).To(HaveValue(SatisfyAll(HaveField("Node", "cp-1"), HaveField("Path", "/backup/etcd.db"))))
		Expect(host.ParseTask([]byte(first.Env[host.TaskVariable]))).To(HaveField("Upgrade",
			HaveValue(Equal(host.Upgrade{Version: newVersion, Apply: true, ApplyFlags: []string{"--etcd-upgrade=false"}}))))
		Expect(host.ParseTask([]byte(second.Env[host.TaskVariable]))).To(HaveField("Upgrade.Apply", false))
	})

	It("is not touched until the user's own snapshot Job has succeeded", func(ctx context.Context) {
		addNodes(ctx, cluster.Nodes(1, 1, oldVersion)...)
		steps.fail("snapshot", "no space left on device")

		upgrade := start(ctx, withBackup(ctx, release.Namespace))
		Expect(upgrade.rests(ctx, v1alpha1.ReasonStepFailed).Failure.Output).To(Equal("no space left on device"))
		Expect(traces(ctx)).To(BeEmpty())

		steps.on("snapshot", nil)
		upgrade.steer(ctx, `"retries":1`)
		Expect(upgrade.succeeds(ctx).Snapshot.Job).To(HavePrefix("nodegate/" + string(upgrade) + "-snapshot"))
		Expect(steps.titles()).To(Equal([]string{"snapshot cp-1", "snapshot cp-1", "upgrade cp-1", "upgrade worker-1"}))
	})

	It("has its snapshot Job stopped by an abort, and expired after a success, in another namespace too", func(ctx context.Context) {
		addNodes(ctx, cluster.Nodes(1, 1, oldVersion)...)
		spec := withBackup(ctx, "kube-system")
		left := func(r run, kinds, fields string) string {
			return kubectl(ctx, "get", kinds, "-n", "kube-system", "-l", v1alpha1.RunLabel+"="+string(r), "-o", "jsonpath={.items[*]"+fields+"}")
		}
		finish := steps.hold("snapshot")
		aborted := start(ctx, spec)
		steps.await("snapshot cp-1")
		aborted.steer(ctx, `"abort":true`)
		aborted.await(ctx, v1alpha1.PhaseAborted, v1alpha1.ReasonAborted)
		Expect(left(aborted, "jobs", ".metadata.name")).To(BeEmpty())
		Expect(left(aborted, "pods", ".status.phase")).NotTo(ContainSubstring("Running"))

		finish()
		upgrade := start(ctx, spec)
		upgrade.succeeds(ctx)
		Eventually(func() string { return left(upgrade, "jobs", ".spec.ttlSecondsAfterFinished") }).Should(Equal("86400"))
	})

	It("is never passed by a worker, even when it is skipped", func(ctx context.Context) {
		addNodes(ctx, cluster.Nodes(1, 1, oldVersion)...)
		status := start(ctx, byJob+"skip: [{node: cp-1}]").rests(ctx, v1alpha1.ReasonNodesSkipped)
		Expect(status.Message).To(ContainSubstring("no worker may be newer than the control plane"))
		Expect(steps.titles()).To(BeEmpty())
	})

	It("does not lose a second node to the run when one fails after the choice, or vanishes", func(ctx context.Context) {
		addNodes(ctx, cluster.Nodes(3, 0, oldVersion)...)
		finishHook := steps.hold("slow")
		upgrade := start(ctx, byJob+hooks("name: slow, when: BeforeUpgrade, onNode: true"))
		steps.await("slow cp-1")
		Expect(c.SetReady(ctx, "cp-3", false)).To(Succeed())
		Eventually(func() string { return c.Nodegate(ctx, "check", "cp-2").Output() }).Should(ContainSubstring("cp-3"))
		finishHook()
		Expect(upgrade.await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonNodeUnhealthy).Message).To(HaveSuffix("not Ready: cp-3"))

		steps.hold("upgrade")
		Expect(c.SetReady(ctx, "cp-3", true)).To(Succeed())
		steps.await("upgrade cp-1")
		Expect(c.RemoveNodes(ctx, "cp-1")).To(Succeed())
		Expect(upgrade.rests(ctx, v1alpha1.ReasonStepFailed).Message).To(ContainSubstring("etcd can spare another member"))
		Expect(steps.titles()).To(Equal([]string{"slow cp-1", "upgrade cp-1"}))
	})

	It("can be away for a while in the middle of its upgrade", func(ctx context.Context) {
		addNodes(ctx, cluster.Nodes(1, 1, oldVersion)...)
		finish := steps.hold("upgrade cp-1")
		upgrade := start(ctx, byJob)
		steps.await("upgrade cp-1")
		logged := len(release.Logs())
		c.StopAPIServer()
		Eventually(func() string { return release.Logs()[logged:] }).Should(ContainSubstring("connection refused"))
		Expect(c.StartAPIServer(ctx)).To(Succeed())
		finish()

		upgrade.succeeds(ctx)
		Expect(steps.titles()).To(Equal([]string{"upgrade cp-1", "upgrade worker-1"}))
	})
})
