package drain_test

import (
	"context"
	"net/http"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/test/cluster"
)

// mountClaim gives the pod a bound ReadWriteOnce claim, and returns the name of its volume.
func (s *scene) mountClaim(ctx context.Context, pod *corev1.PodSpec, name string, affinity *corev1.VolumeNodeAffinity) string {
	GinkgoHelper()
	volume := s.namespace + "-" + name
	size, once := corev1.ResourceList{"storage": resource.MustParse("1Gi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	Expect(c.Create(ctx, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: volume}, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: once, NodeAffinity: affinity,
		PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}},
	}})).To(Succeed())
	// A claim that the controller sees before its volume is not looked at again for 15 s.
	Eventually(c.Clientset.CoreV1().PersistentVolumes().Get).WithArguments(ctx, volume, metav1.GetOptions{}).Should(
		HaveField("Status.Phase", corev1.VolumeAvailable))
	Expect(c.Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name},
		Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: once, VolumeName: volume, Resources: corev1.VolumeResourceRequirements{Requests: size}},
	})).To(Succeed())
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
	}})
	return volume
}

// attachVolume gives the pod a claim whose volume is attached to the scene's node.
func (s *scene) attachVolume(ctx context.Context, pod *corev1.PodSpec, name string) *storagev1.VolumeAttachment {
	GinkgoHelper()
	volume := s.mountClaim(ctx, pod, name, nil)
	attachment := &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: volume}, Spec: storagev1.VolumeAttachmentSpec{
		Attacher: "example.com", NodeName: s.node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume},
	}}
	Expect(c.Create(ctx, attachment)).To(Succeed())
	return attachment
}

func (s *scene) daemonSet(name string) *appsv1.DaemonSet {
	d := s.deployment(name, 1)
	return &appsv1.DaemonSet{ObjectMeta: d.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: d.Spec.Selector, Template: d.Spec.Template}}
}

var _ = Describe("the pods of a node", func() {
	var s *scene
	BeforeEach(func(ctx context.Context) { s = newScene(ctx) })

	It("are told apart by UID, so that a replacement of the same name is safe", func(ctx context.Context) {
		old := s.start(ctx, "db", 1, s.statefulSet("db", 1))[0]
		spare := s.addNode(ctx)
		var moved []corev1.Pod
		move := sync.OnceFunc(func() {
			Expect(c.Client.Delete(ctx, &old, client.GracePeriodSeconds(0))).To(Succeed())
			moved = s.start(ctx, "db", 1)
		})
		startDrain(ctx, through(func(request *http.Request, send cluster.Send) (*http.Response, error) {
			if isEviction(request) {
				move()
			}
			return send(request)
		}), s.node, drain.Options{}).succeeds()
		Expect(moved).To(ConsistOf(HaveField("Spec.NodeName", spare)))
		s.expectAsBefore(ctx, &moved[0])
	})

	It("are waited for in a namespace that is being deleted", func(ctx context.Context) {
		pod := s.start(ctx, "web", 1, s.deployment("web", 1))[0]
		// Kubernetes would empty the namespace after five seconds. With only our finalizer on it, the spec says when.
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}
		merge(ctx, namespace, `{"metadata":{"finalizers":["example.com/hold"]}}`)
		namespace.Spec.Finalizers = nil
		must(c.Clientset.CoreV1().Namespaces().Finalize(ctx, namespace, metav1.UpdateOptions{}))
		Expect(c.Client.Delete(ctx, namespace)).To(Succeed())
		Eventually(func() error { return c.Client.Create(ctx, s.barePod("probe"), client.DryRunAll) }).Should(
			MatchError(ContainSubstring("being terminated")))
		run := s.drain(ctx, drain.Options{})
		run.holds(verdict(drain.Terminating, "", "goes with its namespace"))
		Expect(c.Client.Delete(ctx, &pod)).To(Succeed())
		run.succeeds()
	})

	It("keep their finalizers, which are named", func(ctx context.Context) {
		web := s.deployment("web", 1)
		web.Spec.Template.Finalizers = []string{"example.com/backup"}
		pod := s.start(ctx, "web", 1, web)[0]
		// The simulated kubelet would remove the finalizer along with the pod.
		merge(ctx, &pod, `{"metadata":{"annotations":{%q:"1h"}}}`, cluster.TerminateAfter)
		run := s.drain(ctx, wholeLadder)
		run.holds(verdict(drain.Terminating, drain.ReasonFinalizer, "example.com/backup"))
		run.interrupt()
		Expect(s.pods(ctx, "web")).To(ContainElement(And(HaveField("UID", pod.UID), HaveField("Finalizers", HaveLen(1)))))
	})

	It("are waited for on a dead node, unless told otherwise", func(ctx context.Context) {
		web := s.deployment("web", 1)
		web.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(1))
		s.start(ctx, "web", 1, web)
		Expect(c.SetReady(ctx, s.node, false)).To(Succeed())

		run := s.drain(ctx, drain.Options{})
		run.holds(verdict(drain.Terminating, drain.ReasonUnreachable, "--skip-wait-for-delete-timeout"))
		run.interrupt()

		Expect(s.drain(ctx, drain.Options{SkipTerminatingAfter: time.Second}).succeeds().Pods).To(
			ConsistOf(verdict(drain.Skipped, drain.ReasonOverdue)))
	})

	It("must really be gone, even from a node that was cordoned and had pods terminating already", func(ctx context.Context) {
		web := s.deployment("web", 2)
		web.Spec.Template.Annotations[cluster.TerminateAfter] = "1h"
		pods := s.start(ctx, "web", 2, web)
		s.kubectlCordon(ctx, true)
		Expect(c.Client.Delete(ctx, &pods[0])).To(Succeed())

		run := s.drain(ctx, drain.Options{})
		Eventually(run.pods).Should(And(HaveLen(2), HaveEach(HaveField("State", drain.Terminating))))
		Expect(c.Client.Delete(ctx, &pods[1], client.GracePeriodSeconds(0))).To(Succeed())
		run.holds(verdict(drain.Terminating, "", pods[0].Name))
		Expect(c.Client.Delete(ctx, &pods[0], client.GracePeriodSeconds(0))).To(Succeed())
		run.succeeds()
	})

	It("go in order: those that run to their end, then the critical ones", func(ctx context.Context) {
		job, dns := cluster.Job(s.namespace, "backup"), s.deployment("dns", 1)
		job.Spec.Template.Spec.NodeName = s.node
		job.Spec.Template.Annotations = map[string]string{cluster.NeverEnds: "true", drain.RuleAnnotation: "wait-completed"}
		dns.Spec.Template.Spec.PriorityClassName = "system-cluster-critical"
		backup := s.start(ctx, "backup", 1, job)[0]
		critical := s.start(ctx, "dns", 1, dns)[0]

		run := s.drain(ctx, drain.Options{})
		run.holds(verdict(drain.Waiting, drain.ReasonCritical))
		s.expectAsBefore(ctx, &backup)
		s.expectAsBefore(ctx, &critical)

		merge(ctx, &backup, `{"metadata":{"annotations":{%q:null}}}`, cluster.NeverEnds)
		Expect(run.succeeds().Pods).To(ConsistOf(HaveField("State", drain.Gone), verdict(drain.Gone, "", "/dns-", "was evicted")))
	})

	It("include one that the scheduler binds just after the cordon", func(ctx context.Context) {
		web := s.deployment("web", 1)
		web.Spec.Template.Spec.SchedulerName = "slow"
		Expect(c.Create(ctx, web)).To(Succeed())
		Eventually(s.pods).WithArguments(ctx, "web").Should(HaveLen(1))
		late := s.pods(ctx, "web")[0]
		bind := sync.OnceFunc(func() {
			Expect(c.Clientset.CoreV1().Pods(s.namespace).Bind(ctx, &corev1.Binding{
				ObjectMeta: metav1.ObjectMeta{Name: late.Name}, Target: corev1.ObjectReference{Name: s.node},
			}, metav1.CreateOptions{})).To(Succeed())
		})
		result := startDrain(ctx, through(func(request *http.Request, send cluster.Send) (*http.Response, error) {
			response, err := send(request)
			if request.Method == http.MethodPatch {
				bind()
			}
			return response, err
		}), s.node, drain.Options{}).succeeds()
		Expect(result.Pods).To(ConsistOf(verdict(drain.Gone, "", late.Name, "was evicted")))
	})

	DescribeTable("are evicted once if they keep coming back", func(ctx context.Context, stick func(*corev1.PodSpec)) {
		web := s.deployment("web", 1)
		web.Spec.Template.Annotations[cluster.TerminateAfter] = "1h"
		stick(&web.Spec.Template.Spec)
		first := s.start(ctx, "web", 1, web)[0]

		run := s.drain(ctx, drain.Options{})
		Eventually(run.pods).Should(ConsistOf(verdict(drain.Terminating, "", first.Name), verdict(drain.Skipped, drain.ReasonComesBack)))
		Expect(c.Client.Delete(ctx, &first, client.GracePeriodSeconds(0))).To(Succeed())
		run.succeeds()

		pass := must(drain.Pass(ctx, c.Clientset, s.node, drain.Options{Started: first.CreationTimestamp.Add(-time.Second)}))
		Expect(pass.Pods).To(ConsistOf(verdict(drain.Skipped, drain.ReasonComesBack)))
	},
		Entry("by tolerating the cordon", func(pod *corev1.PodSpec) { pod.Tolerations = []corev1.Toleration{{Operator: "Exists"}} }),
		Entry("by naming the node", func(pod *corev1.PodSpec) { pod.NodeName = s.node }),
	)

	It("can be followed until their volumes detach", func(ctx context.Context) {
		db, agent := s.barePod("db"), s.barePod("agent")
		attachment := s.attachVolume(ctx, &db.Spec, "db")
		s.attachVolume(ctx, &agent.Spec, "agent")
		agent.Annotations[drain.RuleAnnotation] = "skip"
		s.start(ctx, "db", 1, agent, db)

		run := s.drain(ctx, drain.Options{Force: true, WaitForVolumes: true})
		Eventually(run.latest.Load).Should(HaveField("Summary()", "1 volume still attached: "+attachment.Name))
		Consistently(run.ended).ShouldNot(BeClosed())
		Expect(c.Client.Delete(ctx, attachment)).To(Succeed())
		run.succeeds()
		s.expectUnmarked(ctx)
	})

	It("are followed by passes that share no memory, and no other volume is awaited", func(ctx context.Context) {
		s.attachVolume(ctx, &corev1.PodSpec{}, "stuck")
		db := s.barePod("db")
		attachment := s.attachVolume(ctx, &db.Spec, "db")
		s.start(ctx, "db", 1, db)
		Expect(drain.Cordon(ctx, c.Clientset, s.node, "test")).To(Succeed())
		pass := func() (drain.Result, error) {
			return drain.Pass(ctx, c.Clientset, s.node, drain.Options{Force: true, WaitForVolumes: true})
		}
		Eventually(pass).Should(HaveField("Volumes", ConsistOf(attachment.Name)))
		Consistently(pass).Should(HaveField("Done", false))
		Expect(c.Client.Delete(ctx, attachment)).To(Succeed())
		Eventually(pass).Should(HaveField("Done", true))
		s.expectUnmarked(ctx)
	})

	It("leave no note of their volumes when the drain gives up", func(ctx context.Context) {
		db := s.barePod("db")
		s.attachVolume(ctx, &db.Spec, "db")
		s.start(ctx, "db", 1, db)
		s.kubectlCordon(ctx, true)
		opts := drain.Options{Force: true, WaitForVolumes: true}
		run := s.drain(ctx, opts)
		Eventually(run.latest.Load).Should(HaveField("Volumes", HaveLen(1)))
		run.interrupt()
		s.expectUnmarked(ctx)
		s.drain(ctx, opts).succeeds()
	})
})
