package observer

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

func (w *world) checkSuccess(r *run) {
	for _, node := range all[*corev1.Node](w) {
		if fault := r.faultOf(node); fault != "" && r.selects(node) && !w.unseen(node.Name) {
			w.violate(Success, "%s succeeded, but %s %s", r.Name, node.Name, fault)
		}
	}
	for name, standsFor := range w.owed {
		if w.node(name) == nil && !w.unseen(name) {
			w.violate(Success, "%s succeeded, but nothing Ready has taken the place of %s", r.Name, standsFor)
		}
	}
}

// settleOwed lets a node that has been Ready at the target leave the cluster like any other.
func (w *world) settleOwed() {
	for name := range w.owed {
		for _, r := range all[*run](w) {
			if node := w.node(name); node != nil && r.faultOf(node) == "" {
				delete(w.owed, name)
			}
		}
	}
}

func (r *run) faultOf(node *corev1.Node) string {
	switch {
	case !isReady(node):
		return "is not Ready"
	case r.Spec.Version != "" && release(node).LessThan(version.MustParseGeneric(r.Spec.Version)):
		return "is at " + node.Status.NodeInfo.KubeletVersion
	}
	return ""
}
