package upgrade_test

import (
	"context"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

const rebootByJob = `
reboot: Always
nodes: {matchLabels: {kubernetes.io/hostname: worker-1}}
executor: {job: {template: ` + rig.Template + `}}
`

var _ = Describe("a run of reboots", func() {
	It("takes only the nodes with a sentinel, from a pod on each, a soak apart", func(ctx context.Context) {
		all := cluster.Nodes(1, 2, rig.NewVersion)
		for i := range all {
			all[i].Labels = map[string]string{"soaked": "true"}
		}
		rig.AddNodes(ctx, all...)
		steps.ProbeWith(func(node string, facts *host.Facts) { facts.RebootRequired = node != "worker-1" })
		var firstBack, secondOut time.Time
		firstBoot := rig.Node(ctx, "cp-1").Status.NodeInfo.BootID
		var drained []string
		seen := rig.Observe(ctx, "nodes", "", &corev1.Node{}, func(nodes map[string]*corev1.Node) {
			if first := nodes["cp-1"]; first != nil && first.Status.NodeInfo.BootID != firstBoot && firstBack.IsZero() {
				firstBack = time.Now()
			}
			for _, node := range cordoned(nodes) {
				if !slices.Contains(drained, node.Name) {
					drained, secondOut = append(drained, node.Name), time.Now()
				}
			}
		})

		status := rig.Start(ctx, "reboot: IfRequired").Succeeds(ctx)
		Expect(status.Message).To(Equal("rebooted 2 nodes"))
		Expect(status.Plan.LeastTime.Or(0)).To(BeNumerically(">=", 3*time.Second))
		Expect(steps.Titles()).To(Equal([]string{"reboot cp-1", "reboot worker-2"}))
		seen.Read(func() {
			Expect(drained).To(Equal([]string{"cp-1", "worker-2"}))
			// The history keeps whole seconds.
			Expect(secondOut.Sub(firstBack)).To(BeNumerically(">=", 2*time.Second))
		})
		for _, step := range steps.All() {
			Expect(step.Pod.Spec.NodeName).To(Equal(step.Node))
			Expect(step.Pod.Spec.Tolerations).To(ContainElement(corev1.Toleration{Operator: corev1.TolerationOpExists}))
		}
	})

	Context("believes the boot ID and not the Job:", func() {
		BeforeEach(func(ctx context.Context) { rig.AddWorkers(ctx, 1) })

		It("a Job that dies with the node has succeeded", func(ctx context.Context) {
			steps.Fail("reboot", "connection reset")
			reboots := rig.Start(ctx, rebootByJob)
			reboots.Says(ctx, "waiting for a new boot ID after")
			Expect(c.Reboot(ctx, "worker-1")).To(Succeed())
			reboots.Succeeds(ctx)
		})

		It("a Job that ends early, and is then deleted, is waited out and not repeated", func(ctx context.Context) {
			steps.On("reboot", func(context.Context, cluster.Step) cluster.StepResult { return cluster.StepResult{} })
			reboots := rig.Start(ctx, rebootByJob)
			reboots.Says(ctx, "waiting for a new boot ID")
			rig.Kubectl(ctx, "delete", "jobs", "-n", release.Namespace, "-l", v1alpha1.RunLabel+"="+string(reboots))
			Consistently(steps.Titles).Should(HaveLen(1))
			Expect(rig.Traces(ctx)).To(ConsistOf("worker-1 is cordoned"))

			Expect(c.Reboot(ctx, "worker-1")).To(Succeed())
			reboots.Succeeds(ctx)
			Expect(steps.Titles()).To(HaveLen(1))
			Expect(rig.Traces(ctx)).To(BeEmpty())
		})

		It("a node that is skipped after its reboot is not rebooted again", func(ctx context.Context) {
			steps.Fail("smoke", "not yet")
			reboots := rig.Start(ctx, rebootByJob+rig.Hooks("name: smoke, when: AfterNode"))
			reboots.Rests(ctx, v1alpha1.ReasonStepFailed)
			reboots.Steer(ctx, `"skip":[{"node":"worker-1"}]`)
			Expect(reboots.Succeeds(ctx).Message).To(Equal("no node is left to reboot; worker-1 was skipped, but needs no further work"))
			Expect(steps.Titles()).To(Equal([]string{"reboot worker-1", "smoke worker-1"}))
		})

		It("a node that never returns fails the run, and stays cordoned", func(ctx context.Context) {
			steps.Fail("reboot", "no route to host")
			status := rig.Start(ctx, rebootByJob+"rebootDelay: 0s\ntimeouts: {verify: 3s}").Rests(ctx, v1alpha1.ReasonDeadlineExceeded)
			Expect(status.Failure.Step).To(Equal("reboot"))
			Expect(rig.Traces(ctx)).To(ConsistOf("worker-1 is cordoned"))
		})
	})
})
