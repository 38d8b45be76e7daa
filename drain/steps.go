package drain

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/internal/kube"
)

// deleteMark claims a workload's turn to lose a pod. See deletePastPDB.
const deleteMark = "nodegate.dev/deleting"

// step is what a plan needs beyond asking for an eviction.
type step int

const (
	stepNone step = iota
	stepSurge
	stepKeepServing
	stepFinishSurge
	stepUndoSurge
	stepDelete
)

// endsSurge is true of the steps that are taken without asking for an eviction first.
func (s step) endsSurge() bool { return s == stepFinishSurge || s == stepUndoSurge }

func isMarked(pod *corev1.Pod) bool { return pod.Annotations[deleteMark] != "" }

// takeStep evaluates the pod once more, on live data, and acts if that agrees. It
// returns the plan as it then stands.
func (d *drainer) takeStep(ctx context.Context, p plan) (plan, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if p.step == stepDelete {
		return d.deletePastPDB(ctx, p)
	}
	var err error
	if !p.givenUp {
		planned := p.step
		if p, err = d.reevaluate(ctx, p); err != nil || p.step != planned {
			return p, err
		}
	}
	var reason string
	switch p.step {
	case stepSurge:
		reason, err = "Surging", d.detach(ctx, p)
	case stepFinishSurge:
		if reason, err = "EvictedAfterSurge", d.ask(ctx, p.pod, nil); err == nil {
			p = p.is(Terminating, ReasonBudgetTooTight, "was evicted after a surge", "")
		}
	default:
		reason, err = "SurgeUndone", reattach(ctx, d.client, p.pod, p.record)
	}
	if err == nil {
		d.emitEvent(ctx, p, corev1.EventTypeNormal, reason)
	}
	return p, err
}

// deletePastPDB removes at most one pod of a workload, however many drains
// try at once. Each marks its pod, then looks at the others, takes away any mark
// it finds, and deletes on condition that its pod is as it marked it. Of two
// drains at least one sees the other's mark. Either it takes that away in time,
// and the other's delete fails, or it is too late, and gives up. No clock is
// involved, and a mark left by a crash holds nobody up.
func (d *drainer) deletePastPDB(ctx context.Context, p plan) (plan, error) {
	marked, err := patchPod(ctx, d.client, p.pod, annotate(p.pod, deleteMark, new(time.Now().UTC().Format(time.RFC3339Nano))))
	if err != nil {
		return p, err
	}
	p.pod = marked
	p, err = d.reevaluate(ctx, p)
	if err == nil && p.step == stepDelete {
		if err = d.deleteAlone(ctx, p); err == nil {
			d.emitEvent(ctx, p, corev1.EventTypeWarning, "DeletedPastBudget")
			return p.is(Terminating, ReasonBudgetTooTight, "was deleted in spite of its budget", ""), nil
		}
	}
	_ = d.unmark(ctx, marked) // A mark that stays is harmless.
	return p, err
}

func (d *drainer) deleteAlone(ctx context.Context, p plan) error {
	cleared := map[string]bool{p.pod.Name: true}
	for _, peer := range p.peers {
		if !isMarked(peer) || kube.PodFinished(peer) || cleared[peer.Name] {
			continue
		}
		if err := d.unmark(ctx, peer); err != nil {
			return err
		}
		cleared[peer.Name] = true
	}
	options := d.deleteOptions(p.pod)
	options.Preconditions.ResourceVersion = &p.pod.ResourceVersion
	return d.client.CoreV1().Pods(p.pod.Namespace).Delete(ctx, p.pod.Name, options)
}

func (d *drainer) unmark(ctx context.Context, pod *corev1.Pod) error {
	_, err := patchPod(ctx, d.client, pod, annotate(pod, deleteMark, nil))
	return err
}

func (d *drainer) reevaluate(ctx context.Context, p plan) (plan, error) {
	live := liveReader(d.client)
	pdbs, err := live.pdbs(ctx, p.pod.Namespace)
	if err != nil {
		return p, err
	}
	p.step, p.mayBlock = stepNone, false
	return evaluatePod(ctx, live, p, pdbs, d.opts, time.Now())
}

// emitEvent tells the pod's owners what was done to it.
func (d *drainer) emitEvent(ctx context.Context, p plan, kind, reason string) {
	now := metav1.Now()
	// What is done is done: an Event that cannot be written does not fail a drain.
	_, _ = d.client.CoreV1().Events(p.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", p.UID, now.UnixNano())},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: p.Namespace, Name: p.Name, UID: p.UID},
		Source:         corev1.EventSource{Component: fieldManager},
		Type:           kind,
		Reason:         reason,
		Message:        oneLine("Draining "+d.node+": "+p.Message, 1000),
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
}
