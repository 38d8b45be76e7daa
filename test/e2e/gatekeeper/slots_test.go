package gatekeeper_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/test/cluster"
)

// The webhook never sees the user exempt, so nothing but the slots holds these programs.
var _ = Describe("Programs that take slots", func() {
	var program actor
	var nodes []string
	newStore := func(ctx context.Context) *slots.Store {
		collector := gates.NewCollector(program.Clientset, must(gates.Parse([]byte("gates: {name: one, budget: {}}"))), gates.Options{})
		go collector.Run(ctx)
		store := slots.New(program.Clientset, collector, slots.Options{})
		Eventually(store.Ready).Should(Succeed())
		return store
	}

	BeforeEach(func(ctx SpecContext) {
		usePolicy(ctx, oneAtATime)
		program, nodes = newActor(ctx, "exempt", "cluster-admin"), nil
		// These have none of nodegate's pods.
		for _, node := range cluster.Nodes(0, 13, "")[3:] {
			Expect(c.AddNodes(ctx, node)).To(Succeed())
			nodes = append(nodes, node.Name)
		}
		alice.awaitGates(ctx, nodes[9], gates.Open)
	})

	It("share one budget with the webhook, before any node is cordoned", func(ctx SpecContext) {
		store := newStore(ctx)
		acquire := func(node string) gates.Verdict { return must(store.Acquire(ctx, node, "program")) }
		Expect(acquire(nodes[0]).Allowed).To(BeTrue())
		Expect(store.List(ctx)).To(And(HaveLen(1), HaveKey(nodes[0])))
		Expect(alice.cordon(ctx, nodes[1])).To(beRefused(nodes[0] + " is in maintenance"))
		Expect(alice.cordon(ctx, nodes[0])).To(beRefused("program is working on " + nodes[0]))
		Expect(store.Release(ctx, nodes[0], "program")).To(Succeed())
		alice.awaitGates(ctx, nodes[1], gates.Open)

		job := upgradeJob(jobNamespace, "upgrade", nodes[1])
		Eventually(alice.Create).WithArguments(ctx, job).Should(Succeed())
		Expect(acquire(nodes[0])).To(And(HaveField("Allowed", false), HaveField("Message", say(nodes[1]+" is in maintenance"))))
		finishJob(ctx, job)
		Eventually(acquire).WithArguments(nodes[0]).Should(HaveField("Allowed", true))
	})

	It("get no pass by it: the cluster's policy still judges their cordon", func(ctx SpecContext) {
		program = bob
		Expect(newStore(ctx).Acquire(ctx, nodes[0], "program")).To(HaveField("Allowed", true))
		Expect(bob.cordon(ctx, nodes[0], metav1.DryRunAll)).To(Succeed())
		Expect(alice.Nodegate(ctx, "freeze", "--for", "1h", "--reason", "holidays").Err()).To(Succeed())
		Eventually(bob.cordon).WithArguments(ctx, nodes[0], metav1.DryRunAll).Should(beRefused("holidays"))
	})

	It("let exactly one through when they ask at the same instant as five cordons, ten rounds running", func(ctx SpecContext) {
		var stores []*slots.Store
		for range 5 {
			stores = append(stores, newStore(ctx))
		}
		for round, admitted := 0, 0; admitted < 10; round++ {
			Expect(round).To(BeNumerically("<", 200), "nobody is admitted")
			undo := make(chan func() error, len(nodes))
			var sent sync.WaitGroup
			for i, store := range stores {
				sent.Go(func() {
					if verdict, _ := store.Acquire(ctx, nodes[i], "program"); verdict.Allowed {
						undo <- func() error { return store.Release(ctx, nodes[i], "program") }
					}
				})
				sent.Go(func() {
					if alice.cordon(ctx, nodes[5+i]) == nil {
						undo <- func() error { return alice.uncordon(ctx, nodes[5+i]) }
					}
				})
			}
			sent.Wait()
			// None gets in while the last round's end has yet to be seen.
			Expect(len(undo)).To(BeNumerically("<=", 1), "round %d", round)
			if len(undo) == 1 {
				Expect((<-undo)()).To(Succeed())
				admitted++
			}
		}
	})

	It("never pass the budget together, as two copies of the example rebooter and a kubectl drain", func(ctx SpecContext) {
		dir := GinkgoT().TempDir()
		binary, policy := filepath.Join(dir, "rebooter"), filepath.Join(dir, "policy.yaml")
		build := exec.CommandContext(ctx, "go", "build", "-C", filepath.Join(c.Root, "examples", "rebooter"), "-ldflags=-s -w", "-o", binary)
		Expect(cluster.Run(build).Err()).To(Succeed())
		Expect(os.WriteFile(policy, []byte("gates: {name: one, budget: {}}"), 0o600)).To(Succeed())
		changes := must(c.Clientset.CoreV1().Nodes().Watch(ctx, metav1.ListOptions{}))
		defer changes.Stop()

		const rounds = 3
		var work errgroup.Group
		for _, node := range nodes[:2] {
			sentinel := filepath.Join(dir, node)
			// The first start drains and reboots, which removes the sentinel. The second is the one at boot.
			rebooter := func() error {
				return cluster.Run(program.Command(ctx, binary, "-node", node, "-policy", policy, "-sentinel", sentinel, "rm", sentinel)).Err()
			}
			work.Go(func() (err error) {
				for range rounds {
					err = errors.Join(err, os.WriteFile(sentinel, nil, 0o600), rebooter(), rebooter())
				}
				return err
			})
		}
		for range rounds {
			// kubectl reports an empty node as drained even if its cordon was refused.
			Eventually(func() bool {
				return alice.drain(ctx, nodes[2]).Err() == nil && getNode(ctx, nodes[2]).Spec.Unschedulable
			}).Should(BeTrue())
			Expect(alice.uncordon(ctx, nodes[2])).To(Succeed())
		}
		Expect(work.Wait()).To(Succeed())

		cordoned := sets.New[string]()
		for cordons := 0; cordons < 3*rounds; {
			var change watch.Event
			Eventually(changes.ResultChan()).WithPolling(time.Millisecond).Should(Receive(&change))
			node, isNode := change.Object.(*corev1.Node)
			Expect(isNode).To(BeTrue())
			if !node.Spec.Unschedulable {
				cordoned.Delete(node.Name)
			} else if !cordoned.Has(node.Name) {
				Expect(cordoned).To(BeEmpty(), "%s was cordoned beside another", node.Name)
				cordoned.Insert(node.Name)
				cordons++
			}
		}
	})
})
