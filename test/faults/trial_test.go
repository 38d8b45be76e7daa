package faults_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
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
	// killed says that the leader is down on purpose; destroyed, that a step had cause to fail.
	killed, destroyed bool
	stopWatching      context.CancelFunc
}

func (r *rig) begin(ctx context.Context, s scenario) *trial {
	r.trials++
	t := &trial{
		rig: r, scenario: s, name: fmt.Sprint("run-", r.trials), began: time.Now(),
		dice: dice(r.trials), machines: &machines{cluster: r.Cluster}, over: make(chan struct{}),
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

	Expect(r.AddNodes(ctx, cluster.Nodes(s.controlPlanes, s.workers, oldVersion)...)).To(Succeed())
	t.original = r.nodes(ctx)
	t.deploy(ctx)
	t.recorder, err = observer.Record(watching, dynamic.NewForConfigOrDie(r.Config))
	Expect(err).NotTo(HaveOccurred())
	Expect(r.Apply(ctx, s.manifest(t.name, t.namespace)).Err()).NotTo(HaveOccurred())
	go t.attend(watching)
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

// inject lets the run make so many writes first. It reports false if the run was over before the fault's turn.
func (t *trial) inject(ctx context.Context, f fault, writes int) bool {
	where, struck := f.strike(ctx, t, writes)
	if !struck {
		return false
	}
	t.faults++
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
	status := t.run.Load().Status
	t.log("%s: %s", status.Phase, status.Message)
	Eventually(t.recorder.Current).WithContext(ctx).Should(Succeed())
	return t.recorder.Judge(budget)
}

// mustPass also asks that the run did its work: one that does nothing breaks no rule.
func (t *trial) mustPass(ctx context.Context) {
	GinkgoHelper()
	Expect(t.verdict(ctx)).To(BeEmpty())
	Eventually(t.leader.Metrics).WithContext(ctx).Should(ContainSubstring("\nnodegate_nodes_in_maintenance 0\n"), "a slot is left")
	if !t.destroyed {
		// The deadlines are short, and a busy machine can miss one.
		Expect(t.failures).NotTo(ContainElement(HaveField("Reason", Not(BeElementOf(v1alpha1.ReasonDeadlineExceeded, v1alpha1.ReasonNodesSkipped)))))
	}
	if run := t.run.Load(); !run.Spec.Abort {
		Expect(run.Status.Phase).To(Equal(v1alpha1.PhaseSucceeded))
		t.mustHaveFinishedNodes(ctx)
	}
	t.clear(ctx)
}

func (t *trial) mustHaveFinishedNodes(ctx context.Context) {
	GinkgoHelper()
	for _, node := range t.nodes(ctx) {
		if i := slices.IndexFunc(t.original, func(old corev1.Node) bool { return old.UID == node.UID }); i >= 0 {
			Expect(node.Status.NodeInfo.KubeletVersion).To(Equal(t.scenario.version), node.Name)
			Expect(node.Status.NodeInfo.BootID).NotTo(Equal(t.original[i].Status.NodeInfo.BootID), "%s was not rebooted", node.Name)
		}
	}
}

// clear makes room for the next trial, once.
func (t *trial) clear(ctx context.Context) {
	if t.stopWatching == nil {
		return
	}
	t.stopWatching()
	t.stopWatching, t.recorder = nil, nil
	t.api.restore()
	Expect(t.leader.Start(ctx)).To(Succeed())
	Expect(t.Client.DeleteAllOf(ctx, &v1alpha1.ClusterUpgrade{})).To(Succeed())
	for _, kind := range []client.Object{&appsv1.Deployment{}, &appsv1.StatefulSet{}, &policyv1.PodDisruptionBudget{}} {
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
