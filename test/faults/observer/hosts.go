package observer

import (
	"maps"
	"slices"
)

// handsOff is a ConfigMap labelled [HandsOff].
type handsOff unseenFault

// checkHost judges a step that changes a node's host. Only the first of them can come too late.
func (w *world) checkHost(step, node string) {
	for _, hold := range all[*handsOff](w) {
		switch {
		case w.touched[node]:
		case hold.Data.Node == "":
			w.violate(Hosts, "the %s of %s began in a freeze", step, node)
		case hold.Data.Node == node:
			w.violate(Hosts, "the %s of %s began under somebody else's claim", step, node)
		}
	}
	w.touched[node] = true
}

func (w *world) forgetFinishedHosts(r *run) {
	maps.DeleteFunc(w.touched, func(name string, _ bool) bool {
		return !slices.ContainsFunc(slices.Concat(r.Status.Active, r.Status.Unverified), func(node activeNode) bool { return node.Name == name })
	})
}
