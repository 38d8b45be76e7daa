package faults_test

import (
	"context"
	"fmt"
	"math"
	"strings"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/test/cluster"
)

// fault is something that goes wrong. mend, if there is one, lets it take effect and then ends it.
type fault struct {
	name string
	// fits, if there is one, says whether the run is at a point where the fault can strike soon.
	fits   func(*trial) bool
	strike strike
	mend   func(context.Context, *trial)
}

// strike waits for its turn, does the harm and says where. It reports false if it found no chance.
type strike func(ctx context.Context, t *trial, writes int) (string, bool)

// harm is done while a write is held. It says to what, or reports false to wait for a later write.
type harm func(*trial, context.Context) (string, bool)

var (
	killBefore       = fault{name: "kill before a write", strike: atWrite(before, dropped, (*trial).kill)}
	killAfter        = fault{name: "kill after a write", strike: atWrite(after, dropped, (*trial).kill)}
	prometheusAway   = fault{name: "stop Prometheus", strike: atWrite(after, delivered, (*trial).stopPrometheus), mend: startPrometheus}
	aFreeze          = fault{name: "freeze", fits: (*trial).isOnANode, strike: atWrite(after, delivered, (*trial).freeze), mend: thaw}
	aStrangersClaim  = fault{name: "a stranger's claim", strike: atWrite(after, delivered, (*trial).claimAsAStranger), mend: giveUpTheClaim}
	notReadyAtTheEnd = fault{name: "NotReady at the end", fits: (*trial).isOnTheLastNode, strike: atTheEnd(breakDown(anyNode, untilNamed))}

	commonFaults = []fault{
		killBefore, killAfter, prometheusAway, aFreeze,
		{name: "lose the request", strike: atWrite(before, dropped, (*trial).nothing)},
		{name: "lose the reply", strike: atWrite(after, dropped, (*trial).nothing)},
		{name: "cut off the API server", strike: atWrite(after, dropped, (*trial).cutOff), mend: reconnect},
		{name: "fire an alert", strike: atWrite(after, delivered, (*trial).fireAlert), mend: resolveAlert},
		{name: "hand over", strike: atWrite(after, delivered, (*trial).startStandby), mend: handOver},
		{name: "delete the Job", strike: atStep(jobOf)},
		{name: "delete the pod", strike: atStep(func(pod *corev1.Pod) client.Object { return pod })},
		{name: "cordon", strike: atWrite(before, delivered, (*trial).nothing), mend: cordonForAWhile},
		{name: "uncordon", fits: (*trial).isOnANode, strike: atWrite(after, delivered, (*trial).uncordon)},
		{name: "pause", strike: atWrite(before, delivered, order(`"paused":true`)), mend: resume},
		{name: "edit the spec", strike: atAnyWrite((*trial).editSpec)},
		{name: "NotReady for a moment", strike: atAnyWrite(breakDown(anyNode, briefly))},
		{name: "NotReady in maintenance", fits: (*trial).isOnANode, strike: atAnyWrite(breakDown(activeNode, untilNamed))},
		{name: "delete an active Node", fits: (*trial).isOnANode, strike: atAnyWrite(unregister(activeNode))},
	}
	// rareFaults change the length of a run, or how it ends.
	rareFaults = []fault{
		aStrangersClaim,
		{name: "a stranger's request", fits: (*trial).isOnANode, strike: atWrite(after, delivered, (*trial).requestAsAStranger), mend: releaseTheRequest},
		{name: "add a worker", strike: atWrite(after, delivered, (*trial).addWorker)},
		{name: "NotReady out of maintenance", strike: atAnyWrite(breakDown(idleNode, untilNamed))},
		{name: "delete an idle worker's Node", strike: atAnyWrite(unregister(idleWorker)), mend: registerLater},
		{name: "delete a control-plane Node", fits: (*trial).isPlanned, strike: atAnyWrite(unregister(controlPlaneNode))},
		{name: "change the executor", fits: (*trial).isOnANode, strike: atAnyWrite((*trial).changeExecutor)},
		{name: "skip", fits: (*trial).isOnANode, strike: atWrite(after, delivered, (*trial).skip)},
		{name: "remove a worker", fits: (*trial).mayFail, strike: atAnyWrite((*trial).removeWorker)},
		{name: "abort", fits: (*trial).mayFail, strike: atWrite(before, delivered, order(`"abort":true`))},
	}
	// slowFaults take a quarter of a minute each, or wait for the end of a run.
	slowFaults = []fault{
		{name: "kill the API server", strike: atWrite(after, dropped, (*trial).killAPIServer), mend: startAPIServer},
		{name: "lose the leader", strike: atWrite(after, dropped, (*trial).loseLeader)},
		notReadyAtTheEnd,
	}
)

// chances is at how many writes in a row a harm is tried, before other faults get their turn.
const chances = 8

func atWrite(at moment, then fate, do harm) strike {
	return func(ctx context.Context, t *trial, writes int) (string, bool) {
		return t.ambushWrite(ctx, t.api.arm(at, writes), then, chances, do)
	}
}

// atAnyWrite leaves to the dice on which side of the write the harm falls.
func atAnyWrite(do harm) strike {
	return func(ctx context.Context, t *trial, writes int) (string, bool) {
		return atWrite(pick(t, []moment{before, after}), delivered, do)(ctx, t, writes)
	}
}

// atTheEnd counts its writes from the last postflight, after which a run has only a few.
func atTheEnd(do harm) strike {
	return func(ctx context.Context, t *trial, writes int) (string, bool) {
		set := t.api.arm(pick(t, []moment{before, after}), 0)
		return t.ambushWrite(ctx, set, delivered, math.MaxInt, func(t *trial, ctx context.Context) (string, bool) {
			step := t.stored(ctx).Status.Step.Name
			if step == "control-plane" || strings.HasPrefix(step, "pool") {
				return "", false
			}
			if writes -= 2; writes >= 0 && step != "succeed" {
				return "", false
			}
			return do(t, ctx)
		})
	}
}

func (t *trial) ambushWrite(ctx context.Context, set *trap, then fate, tries int, do harm) (string, bool) {
	// Whatever happens here, no write stays held.
	defer func() { close(set.fate) }()
	t.revive(ctx)
	for {
		select {
		case <-t.over:
			t.api.disarm()
			return "", false
		case write := <-set.caught:
			t.held = set
			if victim, done := do(t, ctx); done {
				set.fate <- then
				return strings.TrimSpace(fmt.Sprintf("%s %s %s", victim, set.moment, write)), true
			}
			if tries--; tries == 0 {
				return "", false
			}
			set = t.api.arm(set.moment, 0)
			t.held.fate <- delivered
		}
	}
}

func atStep(victim func(*corev1.Pod) client.Object) strike {
	return func(ctx context.Context, t *trial, _ int) (string, bool) {
		a := &ambush{moment: pick(t, []moment{before, after}), caught: make(chan cluster.Step, 1)}
		t.machines.ambush.Store(a)
		t.revive(ctx)
		select {
		case <-t.over:
			return "", false
		case step := <-a.caught:
			t.destroyed = true
			// The administrator's cordon of this node may have been refused, which keeps its pods from them.
			vandal, err := t.As("vandal", "system:masters")
			Expect(err).NotTo(HaveOccurred())
			err = vandal.Client.Delete(ctx, victim(step.Pod), client.PropagationPolicy(metav1.DeletePropagationBackground))
			Expect(client.IgnoreNotFound(err)).To(Succeed())
			return fmt.Sprintf("%s the %s of %s", a.moment, step.Name, step.Node), true
		}
	}
}

func jobOf(pod *corev1.Pod) client.Object {
	return &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Labels[batchv1.JobNameLabel]}}
}

func pick[T any](t *trial, from []T) T { return from[t.dice.IntN(len(from))] }

func (*trial) nothing(context.Context) (string, bool) { return "", true }

func (t *trial) isPlanned() bool { return t.run.Load().Status.Plan.Complete }

func (t *trial) isOnANode() bool { return len(t.run.Load().Status.Active) > 0 }

func (t *trial) isOnTheLastNode() bool {
	status := t.run.Load().Status
	var done, all int
	_, err := fmt.Sscanf(status.Progress, "%d/%d", &done, &all)
	return err == nil && all > 0 && done+len(status.Active) >= all && int(status.Hop) >= len(status.Plan.Hops)-1
}

// mayFail keeps the faults that rule out success from every other run, and from the start of most.
func (t *trial) mayFail() bool { return t.api.writes.Load() >= t.mayFailFrom }
