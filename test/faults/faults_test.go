package faults_test

import (
	"context"
	"fmt"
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
	name   string
	strike strike
	mend   func(context.Context, *trial)
}

// strike waits for its turn, does the harm and says where. It reports false if the run was over first.
type strike func(ctx context.Context, t *trial, writes int) (string, bool)

// harm is done while a write is held. It says to what, or reports false to wait for a later write.
type harm func(*trial, context.Context) (string, bool)

var (
	killBefore     = fault{name: "kill", strike: atWrite(before, dropped, (*trial).kill)}
	killAfter      = fault{name: "kill", strike: atWrite(after, dropped, (*trial).kill)}
	prometheusAway = fault{name: "stop Prometheus", strike: atWrite(after, delivered, (*trial).stopPrometheus), mend: startPrometheus}

	quickFaults = []fault{
		killBefore, killAfter, prometheusAway,
		{name: "lose the request", strike: atWrite(before, dropped, (*trial).nothing)},
		{name: "lose the reply", strike: atWrite(after, dropped, (*trial).nothing)},
		{name: "cut off the API server", strike: atWrite(after, dropped, (*trial).cutOff), mend: reconnect},
		{name: "fire an alert", strike: atWrite(after, delivered, (*trial).fireAlert), mend: resolveAlert},
		{name: "hand over", strike: atWrite(after, delivered, (*trial).startStandby), mend: handOver},
		{name: "delete the Job", strike: atStep(jobOf)},
		{name: "delete the pod", strike: atStep(func(pod *corev1.Pod) client.Object { return pod })},
		{name: "add", strike: atWrite(after, delivered, (*trial).addWorker)},
		{name: "remove", strike: atWrite(before, delivered, (*trial).removeWorker)},
		{name: "cordon", strike: atWrite(before, delivered, (*trial).nothing), mend: cordonForAWhile},
		{name: "uncordon", strike: atWrite(after, delivered, (*trial).uncordon)},
		{name: "pause", strike: atWrite(before, delivered, order(`"paused":true`)), mend: resume},
		{name: "abort", strike: atWrite(before, delivered, order(`"abort":true`))},
	}
	// slowFaults take a quarter of a minute each, or cost another run.
	slowFaults = []fault{
		{name: "kill the API server", strike: atWrite(after, dropped, (*trial).killAPIServer), mend: startAPIServer},
		{name: "lose the leader", strike: atWrite(after, dropped, (*trial).loseLeader)},
		{name: "skip", strike: atWrite(after, delivered, (*trial).skip)},
	}
)

func atWrite(at moment, then fate, do harm) strike {
	return func(ctx context.Context, t *trial, writes int) (string, bool) {
		set := t.api.arm(at, writes)
		// Whatever happens here, no write stays held.
		defer func() { close(set.fate) }()
		t.revive(ctx)
		for {
			select {
			case <-t.over:
				t.api.disarm()
				return "", false
			case write := <-set.caught:
				if victim, done := do(t, ctx); done {
					set.fate <- then
					return strings.TrimSpace(fmt.Sprintf("%s %s %s", victim, at, write)), true
				}
				held := set
				set = t.api.arm(at, 0)
				held.fate <- delivered
			}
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
			err := t.Client.Delete(ctx, victim(step.Pod), client.PropagationPolicy(metav1.DeletePropagationBackground))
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
