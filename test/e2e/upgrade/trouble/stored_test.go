package trouble_test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

// storedStep is the Job that worker-1 was in when nodegate was upgraded.
type storedStep struct{ name, label, hook string }

// job spells out how the earlier release named a Job, since the controller must find it by that name.
func (s storedStep) job(run *v1alpha1.ClusterUpgrade) *batchv1.Job {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%s/worker-1/20", run.UID, s.label, s.hook))
	job := cluster.Job(release.Namespace, fmt.Sprintf("%s-%s-worker-1-%x", run.Name, cmp.Or(s.hook, s.label), sum[:5]))
	job.Labels = map[string]string{"nodegate.dev/run": run.Name, "nodegate.dev/step": s.label}
	job.Annotations = map[string]string{"nodegate.dev/target-node": "worker-1"}
	job.Spec.Template.Labels, job.Spec.Template.Annotations = job.Labels, job.Annotations
	job.Spec.Template.Spec.NodeName = "worker-2"
	job.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "NODEGATE_NODE", Value: "worker-1"}, {Name: "NODEGATE_HOOK", Value: s.hook}}
	return job
}

// storeRun leaves the cluster as the earlier release did in that step. The controller must be stopped.
func storeRun(ctx context.Context, step storedStep) rig.Run {
	GinkgoHelper()
	run := rig.Start(ctx, rig.ByJob+"reboot: Always\n"+rig.Hooks("name: sync, when: BeforeReboot"))
	rig.Kubectl(ctx, "patch", "clusterupgrade", string(run), "--type=merge", "--patch", "metadata: {finalizers: [nodegate.dev/undo]}")
	object := &v1alpha1.ClusterUpgrade{}
	Expect(c.Client.Get(ctx, client.ObjectKey{Name: string(run)}, object)).To(Succeed())

	outdated := []corev1.Taint{{Key: "nodegate.dev/outdated", Effect: corev1.TaintEffectPreferNoSchedule}}
	// The field's manager is part of the proof that the cordon is the run's.
	Expect(c.Client.Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: "worker-1", Labels: map[string]string{corev1.LabelHostname: "worker-1"},
			Annotations: map[string]string{"nodegate.dev/cordoned-by": "clusterupgrade/" + string(run)},
		},
		Spec: corev1.NodeSpec{Unschedulable: true, Taints: outdated},
	}, client.FieldOwner("nodegate-drain"))).To(Succeed())
	rig.AddNodes(ctx, cluster.Node{Name: "cp-1", ControlPlane: true},
		cluster.Node{Name: "worker-2", Version: rig.OldVersion, Edit: func(node *corev1.Node) { node.Spec.Taints = outdated }})
	namespace := rig.NewNamespace(ctx)
	addDaemonSet(ctx, namespace, "network", map[string]string{corev1.LabelHostname: "worker-1"})

	worker, job, done := rig.Node(ctx, "worker-1"), step.job(object), sha256.Sum256([]byte(rig.Node(ctx, "cp-1").UID))
	values := map[string]string{
		"RUN": string(run), "STEP": step.name, "JOB": job.Name, "NAMESPACE": namespace, "NOW": time.Now().UTC().Format(time.RFC3339),
		"NODE_UID": string(worker.UID), "BOOT_ID": worker.Status.NodeInfo.BootID, "DONE": base64.RawURLEncoding.EncodeToString(done[:8]),
	}
	patch := func(file string, target ...string) {
		text, err := os.ReadFile(file)
		Expect(err).NotTo(HaveOccurred())
		rig.Kubectl(ctx, append([]string{"patch", "--type=merge", "--patch", os.Expand(string(text), func(name string) string { return values[name] })}, target...)...)
	}
	patch("testdata/stored-status.yaml", "clusterupgrade", string(run), "--subresource=status")
	c.Kubectl(ctx, "create", "configmap", "nodegate-slots", "-n", release.Namespace) // An earlier spec may have left one.
	patch("testdata/stored-slots.yaml", "configmap", "nodegate-slots", "-n", release.Namespace)
	Expect(c.Create(ctx, job)).To(Succeed())
	return run
}

var _ = DescribeTable("a run that an earlier release left in mid-node is finished, with one reboot of each node",
	func(ctx context.Context, step storedStep, endsMeanwhile bool, want ...string) {
		controller := release.Replicas[0]
		controller.Stop()
		DeferCleanup(controller.Start)
		finish := steps.Hold(want[0])
		run := storeRun(ctx, step)
		job := steps.Await(want[0]).Pod.Labels[batchv1.JobNameLabel]
		if endsMeanwhile {
			finish()
			rig.Kubectl(ctx, "wait", "--for=condition=Complete", "-n", release.Namespace, "job/"+job)
		}
		Expect(controller.Start(ctx)).To(Succeed())
		wake(ctx, run)
		finish()

		Expect(run.Succeeds(ctx).Progress).To(Equal("3/3"))
		Expect(steps.Titles()).To(Equal(append(want, "upgrade worker-2", "sync worker-2", "reboot worker-2")))
		Expect(rig.Traces(ctx)).To(BeEmpty())
	},
	Entry("before the order to reboot", storedStep{"BeforeReboot/sync", "hook", "sync"}, false, "sync worker-1", "reboot worker-1"),
	Entry("after that order", storedStep{"reboot", "reboot", ""}, false, "reboot worker-1"),
	Entry("after the reboot", storedStep{"reboot", "reboot", ""}, true, "reboot worker-1"),
)
