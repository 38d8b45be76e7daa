package webhook

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/release"
)

// planGrace is how long a Plan waits for one that it names to be applied too.
const planGrace = time.Minute

// plan is what we read of a Plan of system-upgrade-controller.
type plan struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		NodeSelector *metav1.LabelSelector `json:"nodeSelector"`
	} `json:"spec"`
	Status struct {
		Applying   []string        `json:"applying"`
		Conditions []planCondition `json:"conditions"`
		LatestHash string          `json:"latestHash"`
	} `json:"status"`
}

type planCondition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

// isUnfinished is true of a Plan that has nodes to do, or has not been looked at. Older controllers write no Complete.
func (p *plan) isUnfinished() bool {
	return len(p.Status.Applying) > 0 || p.Status.LatestHash == "" && len(p.Status.Conditions) == 0 ||
		slices.ContainsFunc(p.Status.Conditions, func(c planCondition) bool { return c.Type == "Complete" && c.Status != "True" })
}

// willStart reports whether the controller is trying to start this paused Job of the Plan's. Node is its target.
func (p *plan) willStart(job *batchv1.Job, node *gates.Node) bool {
	selector, err := metav1.LabelSelectorAsSelector(p.Spec.NodeSelector)
	if err != nil || !kube.JobPaused(job) || kube.JobFinished(job) {
		return false
	}
	hashLabel := "plan.upgrade.cattle.io/" + p.Name
	return job.Labels[hashLabel] == p.Status.LatestHash && node.Labels[hashLabel] != "disabled" && selector.Matches(labels.Set(node.Labels)) &&
		slices.Contains(p.Status.Applying, cmp.Or(node.Labels[corev1.LabelHostname], node.Name))
}

func isSystemUpgrade(job *batchv1.Job) bool { return job.Labels[sucControllerLabel] != "" }

// wouldDeadlock says why a Job of system-upgrade-controller must not take a slot yet, or returns "".
//
// Its usual pair of Plans creates a control-plane Job and a worker Job at once. The worker's
// first container, "prepare PLAN", waits until that Plan is applying to no node and every
// control-plane node has the new version. If it won the only slot, both would wait for ever.
func (h handlers) wouldDeadlock(ctx context.Context, job *batchv1.Job) string {
	name := awaitedPlan(job)
	if name == "" || name == job.Labels[sucPlanLabel] {
		return ""
	}
	if reason := waitsForControlPlane(job, h.Nodes.Nodes()); reason != "" {
		return reason
	}
	const waits = "this Job would hold a slot while it waits for plan %q, which %s"
	switch pending, err := h.isPending(ctx, job, name); {
	case err != nil:
		return fmt.Sprintf(waits, name, "could not be read: "+err.Error())
	case pending:
		return fmt.Sprintf(waits, name, "is not complete. It is admitted once that is")
	}
	return ""
}

func (h handlers) isPending(ctx context.Context, job *batchv1.Job, name string) (bool, error) {
	awaited, err := h.cluster.plan(ctx, job.Namespace, name)
	if err != nil || awaited != nil && awaited.isUnfinished() {
		return true, err
	}
	if ownName := job.Labels[sucPlanLabel]; awaited == nil && ownName != "" {
		if own, err := h.cluster.plan(ctx, job.Namespace, ownName); err != nil || own != nil && time.Since(own.CreationTimestamp.Time) < planGrace {
			return true, err
		}
	}
	// A Plan's status follows its first Job.
	jobs, err := h.cluster.jobsOfPlan(ctx, job.Namespace, name)
	return slices.ContainsFunc(jobs, func(other batchv1.Job) bool { return !kube.JobFinished(&other) }), err
}

func waitsForControlPlane(job *batchv1.Job, nodes []*corev1.Node) string {
	plan, wanted := awaitedPlan(job), job.Labels[sucVersionLabel]
	if plan == "" {
		return ""
	}
	var awaited *corev1.Node
	for _, node := range nodes {
		if !gates.IsControlPlane(node) {
			continue
		}
		if node.Name == job.Labels[sucNodeLabel] {
			return ""
		}
		if behind(node.Status.NodeInfo.KubeletVersion, wanted) && (awaited == nil || node.Name < awaited.Name) {
			awaited = node
		}
	}
	if awaited == nil {
		return ""
	}
	return fmt.Sprintf("this Job would hold a slot while it waits for plan %.63q: control-plane node %s is at %.40s, not %s. "+
		"It is admitted once the control plane is upgraded", plan, awaited.Name, awaited.Status.NodeInfo.KubeletVersion, wanted)
}

func awaitedPlan(job *batchv1.Job) string {
	for _, container := range job.Spec.Template.Spec.InitContainers {
		if container.Name == "prepare" && len(container.Args) == 2 && container.Args[0] == "prepare" && len(validation.IsValidLabelValue(container.Args[1])) == 0 {
			return container.Args[1]
		}
	}
	return ""
}

// behind is false for a label that names no version of Kubernetes, such as that of an operating system.
func behind(kubelet, label string) bool {
	order, known := release.Compare(kubelet, release.OfLabel(label))
	return release.Minor(label) > 0 && known && order < 0
}

// system-upgrade-controller creates each Job with a parallelism of 0, lists its node in the
// Plan's status.applying, and then raises the parallelism. Only that start is judged.

const configurationKind = "MutatingWebhookConfiguration"

// pause suspends such a Job, or its deadline would run while its start is refused and
// later cut the upgrade short. Our configuration owns it until it starts, so that it
// does not stay suspended when nodegate has gone.
func (h handlers) pause(ctx context.Context, call admission.Request) admission.Response {
	return mutate(call, func(job *batchv1.Job) error {
		if call.Operation == admissionv1.Update {
			job.Spec.Suspend = new(false)
			job.OwnerReferences = slices.DeleteFunc(job.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == configurationKind })
			return nil
		}
		if h.Configuration == nil {
			return nil
		}
		owner, known := h.Configuration()
		if !known || h.preview(h.jobRequest(call, job)).Action != gates.Enforce {
			return nil
		}
		if waiting := h.aheadOf(ctx, call, job); waiting != "" {
			return fmt.Errorf("the Job of %s has yet to start, and until it does this one would only be deleted again", waiting)
		}
		job.Spec.Suspend = new(true)
		job.OwnerReferences = append(job.OwnerReferences, owner)
		return nil
	})
}

// aheadOf names a node of the same Plan whose start the gates refuse. While one is refused the
// controller stores no status, so it would create and delete the next node's Job without pause.
func (h handlers) aheadOf(ctx context.Context, call admission.Request, job *batchv1.Job) string {
	name := job.Labels[sucPlanLabel]
	if name == "" {
		return ""
	}
	own, _ := h.cluster.plan(ctx, job.Namespace, name) // What cannot be read holds nothing back.
	if own == nil || len(own.Status.Applying) == 0 {
		return ""
	}
	siblings, _ := h.cluster.jobsOfPlan(ctx, job.Namespace, name)
	for i := range siblings {
		sibling := &siblings[i]
		if node, found := h.Nodes.Node(sibling.Labels[sucNodeLabel]); found && own.willStart(sibling, node) && !h.mayStart(ctx, call, sibling) {
			return sibling.Labels[sucNodeLabel]
		}
	}
	return ""
}

func (h handlers) mayStart(ctx context.Context, call admission.Request, job *batchv1.Job) bool {
	return h.preview(h.jobRequest(call, job)).Allowed && h.wouldDeadlock(ctx, job) == ""
}
