package upgrade_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

// rackedNode puts neighbours by name in different racks.
func rackedNode(i int, pool string) cluster.Node {
	return cluster.Node{
		Name: fmt.Sprintf("node-%02d", i), Version: rig.OldVersion,
		Labels: map[string]string{"rack": fmt.Sprint("rack-", i%3), "pool": pool},
	}
}

// compete cordons and uncordons the spare nodes in turn, as another tool would, and counts the answers.
func compete(ctx context.Context, spares []string) (admitted, refused *atomic.Int32, stop func()) {
	admitted, refused = &atomic.Int32{}, &atomic.Int32{}
	life, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	setCordon := func(name string, on bool) error {
		_, err := c.Clientset.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, on), metav1.PatchOptions{})
		return err
	}
	go func() {
		defer GinkgoRecover()
		defer close(stopped)
		turn := 0
		wait.UntilWithContext(life, func(context.Context) {
			turn++
			name := spares[turn%len(spares)]
			if setCordon(name, true) != nil {
				refused.Add(1)
				return
			}
			admitted.Add(1)
			Expect(setCordon(name, false)).To(Succeed())
		}, 200*time.Millisecond)
	}()
	return admitted, refused, func() { cancel(); <-stopped }
}

var _ = Describe("a fleet", func() {
	It("goes pool by pool and rack by rack inside the budget, while nodes come and go and another tool competes", func(ctx context.Context) {
		all := cluster.Nodes(1, 0, rig.NewVersion)
		for i := range 60 {
			pool := "batch"
			if i == 30 {
				pool = "canary"
			} else if i < 24 {
				pool = "web"
			}
			all = append(all, rackedNode(i, pool))
		}
		var spares []string
		for i := 90; i < 93; i++ {
			spare := rackedNode(i, "spare")
			spare.Version = rig.NewVersion
			all, spares = append(all, spare), append(spares, spare.Name)
		}
		rig.AddNodes(ctx, all...)
		var mostOut, mostRacks, mostWeb int
		seen := rig.Observe(ctx, "nodes", "", &corev1.Node{}, func(nodes map[string]*corev1.Node) {
			out, racks, web := cordoned(nodes), sets.New[string](), 0
			for _, node := range out {
				racks.Insert(node.Labels["rack"])
				web += strings.Count(node.Labels["pool"], "web")
			}
			mostOut, mostRacks, mostWeb = max(mostOut, len(out)), max(mostRacks, racks.Len()), max(mostWeb, web)
		})
		admitted, refused, stopCompeting := compete(ctx, spares)
		defer stopCompeting()

		upgrade := rig.Start(ctx, rig.ByJob+`
pools:
- {name: canary, selector: {matchLabels: {pool: canary}}, soak: 1s, approval: true}
- {name: web, selector: {matchLabels: {pool: web}}, maxUnavailable: 25%}
- {name: batch, selector: {matchLabels: {pool: batch}}, maxUnavailable: 20}
`)
		Expect(upgrade.Await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonAwaitingApproval).AwaitingApproval).To(Equal("canary/" + rig.NewVersion))
		Consistently(steps.Titles).Should(Equal([]string{"upgrade node-30"}))
		upgrade.Steer(ctx, `"approved":["canary/`+rig.NewVersion+`"]`)

		steps.Await("upgrade node-24")
		Expect(c.RemoveNodes(ctx, "node-59")).To(Succeed())
		rig.AddNodes(ctx, rackedNode(60, "web"), rackedNode(61, "none"))
		upgrade.Succeeds(ctx)
		stopCompeting()

		titles := steps.Titles()
		Expect(sets.New(titles...)).To(HaveLen(len(titles)), "no node is done twice")
		Expect(titles).To(ContainElements("upgrade node-60", "upgrade node-61"))
		Expect(slices.Max(titles[1:25])).To(Equal("upgrade node-23"), "web goes before batch")
		Expect(rig.Versions(ctx)).To(HaveEach(rig.NewVersion))
		Expect(rig.Traces(ctx)).To(BeEmpty())
		seen.Read(func() {
			Expect(mostOut).To(SatisfyAll(BeNumerically(">", 1), BeNumerically("<=", 8)))
			Expect(mostWeb).To(BeNumerically("<=", 6))
			Expect(mostRacks).To(Equal(1))
		})
		Expect(admitted.Load()).To(BeNumerically(">", 0))
		Expect(refused.Load()).To(BeNumerically(">", 0))
		Eventually(func() int {
			return len(strings.Fields(rig.Kubectl(ctx, "get", "jobs", "-n", release.Namespace, "-l", v1alpha1.RunLabel+"="+string(upgrade), "-o", "name")))
		}).Should(BeNumerically("<=", 20))
	})

	It("asks for a pool's approval even if the run changed none of its nodes", func(ctx context.Context) {
		rig.AddWorkers(ctx, 1)
		status := rig.Start(ctx, rig.ByJob+"pools: [{name: canary, approval: true, selector: {matchLabels: {pool: canry}}}]").
			Await(ctx, v1alpha1.PhaseWaiting, v1alpha1.ReasonAwaitingApproval)
		Expect(rig.Findings(status, v1alpha1.SeverityWarning)).To(ContainElement("pool canary has no node"))
		Expect(steps.Titles()).To(BeEmpty())
	})

	It("moves no pod twice, but those that had to leave the first worker", func(ctx context.Context) {
		rig.AddWorkers(ctx, 4)
		namespace := rig.NewNamespace(ctx)
		home := map[string]string{}
		for i := range 8 {
			name := fmt.Sprint("app-", i)
			Expect(c.Create(ctx, cluster.Deployment(namespace, name, 1))).To(Succeed())
			pods, err := c.AwaitReady(ctx, namespace, name, 1)
			Expect(err).NotTo(HaveOccurred())
			home[name] = pods[0].Spec.NodeName
		}
		lives := map[string]sets.Set[types.UID]{}
		seen := rig.Observe(ctx, "pods", namespace, &corev1.Pod{}, func(pods map[string]*corev1.Pod) {
			for _, pod := range pods {
				lives[pod.Labels["app"]] = sets.New(pod.UID).Union(lives[pod.Labels["app"]])
			}
		})

		rig.Start(ctx, rig.ByJob).Succeeds(ctx)
		seen.Read(func() {
			for app, node := range home {
				if node != "worker-1" {
					Expect(lives[app]).To(HaveLen(2), "%s began on %s", app, node)
				}
			}
		})
		Expect(home).To(ContainElement(Not(Equal("worker-1"))))
	})

	It("takes a node out of load balancers before its drain, and leaves another's exclusion alone", func(ctx context.Context) {
		rig.AddWorkers(ctx, 2)
		rig.Kubectl(ctx, "label", "node", "worker-2", corev1.LabelNodeExcludeBalancers+"=true")
		var excluded, drained time.Time
		seen := rig.Observe(ctx, "nodes", "", &corev1.Node{}, func(nodes map[string]*corev1.Node) {
			if node := nodes["worker-1"]; node != nil {
				if node.Labels[corev1.LabelNodeExcludeBalancers] != "" && excluded.IsZero() {
					excluded = time.Now()
				}
				if node.Spec.Unschedulable && drained.IsZero() {
					drained = time.Now()
				}
			}
		})

		rig.Start(ctx, rig.ByJob+"drain: {leaveLoadBalancers: 2s}").Succeeds(ctx)
		seen.Read(func() {
			Expect(excluded).NotTo(BeZero())
			Expect(drained.Sub(excluded)).To(BeNumerically(">", time.Second))
		})
		Expect(rig.Traces(ctx)).To(ConsistOf("worker-2 is out of load balancers"))
	})
})
