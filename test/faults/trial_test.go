package faults_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/faults/observer"
)

// trial is one run on fresh nodes, and the faults that it meets.
type trial struct {
	*rig

	scenario        scenario
	name, namespace string
	began           time.Time
	dice            *rand.Rand
	machines        *machines
	recorder        *observer.Recorder
	original        []corev1.Node
	// run is as the person on call last saw it, and over is closed when they leave.
	run  atomic.Pointer[v1alpha1.ClusterUpgrade]
	over chan struct{}
	// failures may be read once the trial is over.
	failures []v1alpha1.Failure
	// killed says that the leader is down on purpose; destroyed, that a step had cause to fail; deleted, that a Node was.
	killed, destroyed, deleted bool
	// held is the write at which a harm is being done.
	held *trap
	// mayFailFrom is the count of the proxy's writes from which the run may be kept from succeeding, and doomed says that it was.
	mayFailFrom int64
	doomed      atomic.Bool
	// removed holds the names of nodes that are gone for good, and vouchedFor the UIDs of those that the person on call has uncordoned.
	removed, vouchedFor sync.Map
	stopWatching        context.CancelFunc
	mechanic            sync.WaitGroup
}

func (r *rig) begin(ctx context.Context, s scenario) *trial {
	r.trials++
	t := &trial{
		rig: r, scenario: s, name: fmt.Sprint("run-", r.trials), began: time.Now(),
		dice: dice(r.trials), machines: &machines{cluster: r.Cluster}, over: make(chan struct{}),
	}
	if t.mayFailFrom = math.MaxInt64; r.trials%2 == 1 {
		t.mayFailFrom = r.api.writes.Load() + t.dice.Int64N(150)
	}
	t.log("%s: %s, NODEGATE_FAULTS=%d NODEGATE_FAULT_SEED=%d", t.name, s.name, wanted, seed)
	t.run.Store(&v1alpha1.ClusterUpgrade{})
	r.HandleSteps(t.machines.play)
	var err error
	t.namespace, err = r.NewNamespace(ctx)
	Expect(err).NotTo(HaveOccurred())

	watching, stop := context.WithCancel(ctx)
	t.stopWatching = stop
	logged := []int{len(r.release.Replicas[0].Log()), len(r.release.Replicas[1].Log())}
	DeferCleanup(func(ctx context.Context) {
		if CurrentSpecReport().Failed() && t.stopWatching != nil {
			t.explain(ctx, logged)
		}
		t.clear(ctx)
	})

	Expect(r.AddNodes(ctx, cluster.Nodes(s.controlPlanes, s.workers, s.from)...)).To(Succeed())
	t.original = r.nodes(ctx)
	t.deploy(ctx)
	t.recorder, err = observer.Record(watching, dynamic.NewForConfigOrDie(r.Config))
	Expect(err).NotTo(HaveOccurred())
	Expect(r.Apply(ctx, s.manifest(t.name, t.namespace)).Err()).NotTo(HaveOccurred())
	go t.attend(watching)
	t.mechanic.Go(func() { t.repair(watching) })
	return t
}

// log adds to the fault log, which Ginkgo prints on failure and with -v.
func (t *trial) log(format string, args ...any) {
	GinkgoWriter.Printf("%6.1fs %s\n", time.Since(t.began).Seconds(), fmt.Sprintf(format, args...))
}

func (t *trial) explain(ctx context.Context, logged []int) {
	GinkgoWriter.Println(t.Kubectl(ctx, "get", "clusterupgrades", "-o", "yaml").Output())
	GinkgoWriter.Println(t.Kubectl(ctx, "get", "nodes,jobs,pods", "-A", "-o", "wide").Output())
	for i, replica := range t.release.Replicas {
		GinkgoWriter.Printf("--- replica %d\n%s", i, replica.Log()[logged[i]:])
	}
}

// inject lets the run make so many writes first. It reports false if the fault found no chance.
func (t *trial) inject(ctx context.Context, f fault, writes int) bool {
	where, struck := f.strike(ctx, t, writes)
	if !struck {
		return false
	}
	t.faults++
	t.tally.Faults[f.name]++
	t.log("fault %d: %s %s", t.faults, f.name, where)
	if f.mend != nil {
		f.mend(ctx, t)
	}
	return true
}

// revive restarts only a leader that was killed on purpose, so that a crash fails the trial.
func (t *trial) revive(ctx context.Context) {
	GinkgoHelper()
	Expect(t.killed || t.leader.Running()).To(BeTrue(), "the leader has exited by itself")
	Expect(t.leader.Start(ctx)).To(Succeed())
	t.killed = false
}

// stored is the run as the API server has it now.
func (t *trial) stored(ctx context.Context) *v1alpha1.ClusterUpgrade {
	GinkgoHelper()
	run := &v1alpha1.ClusterUpgrade{}
	Expect(t.Client.Get(ctx, client.ObjectKey{Name: t.name}, run)).To(Succeed())
	return run
}

func (t *trial) isOver() bool {
	select {
	case <-t.over:
		return true
	default:
		return false
	}
}

// await returns when the run's status is as wanted, or the run is over.
func (t *trial) await(wanted func(v1alpha1.ClusterUpgradeStatus) bool) {
	GinkgoHelper()
	Eventually(func() bool { return t.isOver() || wanted(t.run.Load().Status) }).WithTimeout(longestRun).Should(BeTrue())
}

// verdict waits for the run's end, and asks the observer.
func (t *trial) verdict(ctx context.Context) []observer.Violation {
	GinkgoHelper()
	t.revive(ctx)
	<-t.over
	t.mechanic.Wait()
	status := t.run.Load().Status
	t.log("%s: %s", status.Phase, status.Message)
	Eventually(t.recorder.Current).WithContext(ctx).Should(Succeed())
	return t.recorder.Judge(budget)
}

// clear makes room for the next trial, once.
func (t *trial) clear(ctx context.Context) {
	if t.stopWatching == nil {
		return
	}
	t.stopWatching()
	t.mechanic.Wait()
	t.stopWatching, t.recorder = nil, nil
	t.api.restore()
	Expect(t.leader.Start(ctx)).To(Succeed())
	Expect(t.Client.DeleteAllOf(ctx, &v1alpha1.ClusterUpgrade{})).To(Succeed())
	for _, kind := range []client.Object{&appsv1.Deployment{}, &appsv1.StatefulSet{}, &appsv1.DaemonSet{}, &policyv1.PodDisruptionBudget{}} {
		Expect(t.Client.DeleteAllOf(ctx, kind, client.InNamespace(t.namespace))).To(Succeed())
	}
	for _, node := range t.nodes(ctx) {
		Expect(t.RemoveNodes(ctx, node.Name)).To(Succeed())
	}
	Eventually(func(g Gomega) {
		var runs v1alpha1.ClusterUpgradeList
		g.Expect(t.Client.List(ctx, &runs)).To(Succeed())
		g.Expect(runs.Items).To(BeEmpty())
	}).Should(Succeed())
}
