package observer

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// loss is a node in maintenance, or one of the control plane, that has vanished.
type loss struct {
	node          *corev1.Node
	run           types.UID
	inMaintenance bool
	// retries is how many the run had acted on when the node was last absent.
	retries int
}

func (w *world) trackDeletion(node *corev1.Node) {
	for _, r := range all[*run](w) {
		switch active, is := r.active(node.UID); {
		case is && r.replaces():
			if active.Step.Name == "remove" || active.Step.Name == "delete-node" {
				w.owed[active.Replacement] = node.Name
			}
		case r.replaces() && slices.ContainsFunc(r.Status.Active, func(a activeNode) bool { return a.Name == node.Name }):
			// The machine that is being replaced had registered again.
		case is && active.inMaintenance():
			w.lost[node.Name] = loss{node: node, run: r.UID, inMaintenance: true}
			w.owed[node.Name] = node.Name
		case isControlPlane(node) && r.Status.Plan.Complete && !w.lost[node.Name].inMaintenance:
			w.lost[node.Name] = loss{node: node, run: r.UID}
		}
	}
}

// settleLosses ends a loss with a skip, or with the node's return and, if it was in maintenance, a retry after that.
func (w *world) settleLosses() {
	for name, l := range w.lost {
		switch r, exists := w.objects[l.run].(*run); {
		case !exists || r.skips(name):
			delete(w.lost, name)
		case l.inMaintenance && w.unseen(name) && !r.worksOn(l.node.UID):
			// The write that was on its way had let go of the node already.
			delete(w.lost, name)
			delete(w.owed, name)
		case w.node(name) == nil:
			l.retries = r.Status.Retries
			w.lost[name] = l
		case !l.inMaintenance || r.Spec.Retries > l.retries:
			delete(w.lost, name)
		}
	}
}

// goneInMaintenance lists the lost nodes that fill the budget with no Node to show for it.
func (w *world) goneInMaintenance() []*corev1.Node {
	var gone []*corev1.Node
	for name, l := range w.lost {
		if l.inMaintenance && w.node(name) == nil {
			gone = append(gone, l.node)
		}
	}
	return gone
}

func (w *world) checkNewJob(job *batchv1.Job) {
	step := job.Labels[ourDomain+"step"]
	if node := job.Annotations[ourDomain+"target-node"]; step == "hook" && w.isAtHookOnHost(node) {
		w.checkHost(step, node)
	}
	if !slices.Contains([]string{"upgrade", "reboot", "remove"}, step) {
		return
	}
	w.checkHost(step, job.Annotations[ourDomain+"target-node"])
	for name := range w.lost {
		if !w.unseen(name) {
			w.violate(Loss, "the %s of %s began while %s was lost", step, job.Annotations[ourDomain+"target-node"], name)
		}
	}
}
