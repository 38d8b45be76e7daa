package drain

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/drain/internal/placement"
	"github.com/nodegate/nodegate/internal/kube"
)

// leaver is what is known of a pod that has to go, beyond what the scheduler reads.
type leaver struct {
	Verdict
	// lost says why its workload would not come back.
	lost string
	// doubt names what else its replacement depends on. unknown does so if that could also help it.
	doubt, unknown string
	job            allowance
	canSurge       bool
	// noSurge says what prevents a surge that is allowed. surgeUnknown is set if that could not be read.
	noSurge, surgeUnknown string
	// budgetWants and budgetHas are the healthy pods of its only PDB, if the drain obeys that.
	budgetWants, budgetHas int32
}

// leaverOf also tells the pod how it is replaced.
func (d *drainer) leaverOf(ctx context.Context, p plan, plans []plan, pod *placement.Pod) *leaver {
	l, owner := &leaver{Verdict: p.Verdict, doubt: unmodelled(p.pod), job: unlimited}, ownerOf(p.pod)
	pod.Pace = paceOf(p, plans)
	if len(p.pdbs) == 1 && p.State != Deleting {
		l.budgetWants, l.budgetHas = p.pdbs[0].Status.DesiredHealthy, p.pdbs[0].Status.CurrentHealthy
	}
	if name := p.pod.Spec.SchedulerName; name != "" && name != corev1.DefaultSchedulerName {
		l.unknown = "the scheduler " + name + " places it"
	}
	var err error
	switch {
	case owner == nil:
		l.lost = "no controller would recreate it"
	case isJob(*owner):
		if l.job, l.lost, err = d.read.allowanceOf(ctx, p.pod); l.lost != "" && p.Reason == ReasonRunsToEnd {
			l.lost += "; the drain waits for it to finish instead"
		}
	case pod.Workload.Kind == "Deployment":
		var deployment *appsv1.Deployment
		deployment, err = d.surgeable(ctx, p.pod)
		l.canSurge = deployment != nil && p.State != Deleting && p.State != Blocked && p.Reason != ReasonOperatorGuard
		if l.canSurge {
			d.checkQuota(ctx, l, p, plans)
		}
		if l.canSurge {
			d.checkPatch(ctx, l, p.pod)
		}
	case isStatefulSet(*owner):
		var set *appsv1.StatefulSet
		set, err = d.read.statefulSet(ctx, p.Namespace, owner.Name)
		pod.Ordered = set != nil && set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
		if revision := p.pod.Labels[appsv1.ControllerRevisionHashLabelKey]; set != nil && revision != set.Status.UpdateRevision {
			l.unknown = "its replacement may have the StatefulSet's newer template"
		}
	case !isReplicaSet(*owner) && owner.Kind != "ReplicationController":
		l.doubt = owner.Kind + " " + owner.Name + " decides when and where it is replaced"
	}
	if l.lost == "" && l.doubt == "" {
		l.doubt = d.quotaDoubt(ctx, p.pod)
	}
	pod.Ends = l.lost != ""
	if err != nil {
		l.unknown = notKnown(err)
	}
	return l
}

// quotaDoubt is empty unless a quota may refuse even a replacement that comes after the pod has gone.
func (d *drainer) quotaDoubt(ctx context.Context, pod *corev1.Pod) string {
	switch quota, err := d.read.fullQuota(ctx, []*corev1.Pod{pod}, 0); {
	case err != nil:
		return "its quotas are " + notKnown(err)
	case quota != "":
		return "quota " + quota + " is exceeded already, and may refuse its replacement"
	}
	return ""
}

// checkPatch tries, once for each namespace, whether this user may begin a surge.
func (d *drainer) checkPatch(ctx context.Context, l *leaver, pod *corev1.Pod) {
	reply := d.read.lock(query{resource: "a patch of pods", namespace: pod.Namespace})
	defer reply.Unlock()
	if !reply.known {
		ctx, cancel := forRead(ctx)
		defer cancel()
		_, err := d.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		reply.known = true
		if kube.IsUnauthorized(err) {
			reply.denial = err
		}
	}
	if reply.denial != nil {
		l.canSurge, l.noSurge = false, "no replacement can start first: "+oneLine(reply.denial.Error(), 300)
	}
}

// checkQuota allows for every surge in the pod's namespace.
func (d *drainer) checkQuota(ctx context.Context, l *leaver, p plan, plans []plan) {
	surging := []*corev1.Pod{p.pod}
	for _, other := range plans {
		if other.State == Surging && other.Namespace == p.Namespace && other.Workload != p.Workload {
			surging = append(surging, other.pod)
		}
	}
	switch quota, err := d.read.fullQuota(ctx, surging, 1); {
	case err != nil:
		l.surgeUnknown = notKnown(err)
	case quota != "":
		l.canSurge, l.noSurge = false, "quota "+quota+" has no room to start a replacement first"
	}
}

// unmodelled names a need of the pod's that may keep it off nodes, or is empty.
func unmodelled(pod *corev1.Pod) string {
	if len(pod.Spec.ResourceClaims) > 0 {
		return "its device claims are not modelled"
	}
	for i := range pod.Spec.Volumes {
		switch v := &pod.Spec.Volumes[i]; {
		case v.Ephemeral != nil:
			return "its ephemeral volume " + v.Name + " must be provisioned anew"
		case v.AWSElasticBlockStore != nil, v.GCEPersistentDisk != nil, v.AzureDisk != nil, v.Cinder != nil, v.ISCSI != nil, v.RBD != nil:
			return "the limits of its inline disk " + v.Name + " are not modelled"
		}
	}
	return ""
}

func notKnown(err error) string { return "not known, after " + oneLine(err.Error(), 400) }
