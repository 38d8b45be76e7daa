package drain

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodegate/nodegate/internal/kube"
)

// surgeObstacle says why a surge cannot work, if that is known.
func (s pdbConflict) surgeObstacle(failed surgeRecord) string {
	pdb := s.pdbs[0]
	switch {
	case failed.Failed != "":
		return failed.Detail
	case s.own.kind != "Deployment":
		return "only a Deployment's pods can surge"
	case s.own.strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return "its strategy is Recreate"
	case !surges(s.own.strategy.RollingUpdate):
		return "its maxSurge is 0"
	case !s.computable():
		return "one more pod would not help"
	case pdb.Status.DesiredHealthy > pdb.Status.CurrentHealthy:
		return fmt.Sprintf("the budget wants %d pods and there are %d", pdb.Status.DesiredHealthy, pdb.Status.CurrentHealthy)
	}
	if volume := tyingVolume(s.pod, s.claims); volume != "" {
		return "volume " + volume + " cannot be shared with a pod on another node"
	}
	if rule := pinningRule(s.pod); rule != "" {
		return rule
	}
	return ""
}

func surges(update *appsv1.RollingUpdateDeployment) bool {
	if update == nil || update.MaxSurge == nil {
		return true
	}
	extra, err := intstr.GetScaledValueFromIntOrPercent(update.MaxSurge, 1, true)
	return err == nil && extra > 0
}

// followSurge judges a detached pod. Room in its PDB is never enough for it
// to go, since that room may have come from any pod under the PDB.
func (s pdbConflict) followSurge(p plan, opts Options, now time.Time) plan {
	p.ask = false
	switch {
	case isUnlabelled(s.pod):
		return undoing(p, surgeRecord{}, "an earlier version of nodegate began it")
	case s.own.replicas == nil:
		return undoing(p, surgeRecord{}, "its ReplicaSet is gone")
	case !slices.ContainsFunc(s.own.detached, func(pod *corev1.Pod) bool { return pod.UID == s.pod.UID }):
		p.unplaced = true // One of two watches lags.
		return p.is(Surging, ReasonBudgetTooTight, "stays until a replacement is Ready", "")
	}
	for _, name := range s.own.podsOn(s.pod.Spec.NodeName) {
		if !slices.Contains(surgeOf(s.pod).Siblings, name) {
			return failing(p, now, surgeCameBack, "its replacement was put on this node in spite of the cordon")
		}
	}
	if replaced := countReady(s.own.pods) >= *s.own.replicas; !replaced {
		return s.awaitReplacement(p, opts, now)
	}
	if evictable(s.pod, s.pdbs) {
		p.ask, p.step = true, stepFinishSurge
		return p.is(Surging, ReasonBudgetTooTight, "has a Ready replacement on another node", "")
	}
	if cause := s.passingCause(); cause != "" {
		return p.is(Surging, ReasonBudgetTooTight, "has a Ready replacement, but "+s.refusal()+" for now: "+cause, "")
	}
	return failing(p, now, surgeUseless, "the budget stayed at zero with one more pod")
}

// awaitReplacement waits to the end for a replacement that fails to start:
// giving up on it would lead on to deleting the last pod that works.
func (s pdbConflict) awaitReplacement(p plan, opts Options, now time.Time) plan {
	deadline := surgeOf(s.pod).Since.Add(opts.SurgeTimeout)
	placed := func(pod *corev1.Pod) bool { return isActive(pod) && pod.Spec.NodeName != "" }
	if now.Before(deadline) && countFunc(s.own.pods, placed) < *s.own.replicas {
		p.unplaced, p.reviewAt = true, deadline
	}
	// One pod that has a node and does not start outweighs any that lack a node.
	pods := slices.Clone(s.own.pods)
	sortFirst(pods, placed)
	replacement := firstUnready(pods)
	if replacement == nil {
		return p.is(Surging, ReasonBudgetTooTight, "stays until a replacement is Ready: "+s.own.shortfall(), "")
	}
	message := "stays until replacement " + replacement.Name + " is Ready"
	if scheduled := kube.PodCondition(replacement, corev1.PodScheduled); scheduled.Reason == corev1.PodReasonUnschedulable {
		if !now.Before(deadline) {
			return failing(p, now, surgeUnschedulable, "no node could take the replacement: "+oneLine(scheduled.Message, 200))
		}
		p.reviewAt = deadline
		return p.is(Surging, ReasonBudgetTooTight, message+", but no node can take it: "+oneLine(scheduled.Message, 200), "make room on another node")
	}
	for _, container := range slices.Concat(replacement.Status.InitContainerStatuses, replacement.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil && waiting.Reason != "" {
			return p.is(Surging, ReasonBudgetTooTight, message+": "+waiting.Reason, "")
		}
	}
	return p.is(Surging, ReasonBudgetTooTight, message, "")
}

func failing(p plan, now time.Time, failure surgeFailure, detail string) plan {
	return undoing(p, surgeRecord{Since: now.UTC(), Failed: failure, Detail: detail}, detail)
}

func undoing(p plan, leave surgeRecord, why string) plan {
	p.ask, p.step, p.record, p.unplaced = true, stepUndoSurge, leave, true
	return p.is(Surging, ReasonBudgetTooTight, "its surge is undone, as "+why, "")
}
