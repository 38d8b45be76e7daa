package gates

import "fmt"

// NoPods is closed while a selected pod that has not ended is on the target.
// For a request with no target, it is closed while one is on any node.
type NoPods struct {
	// Namespace is where the pods are. The default is every namespace.
	Namespace string `json:"namespace,omitempty"`
	// Selector is a label selector for the pods.
	Selector Selector `json:"selector,omitzero"`
}

func (g *NoPods) validate(at field) { validatePodScope(at, g.Namespace, g.Selector) }

func (g *NoPods) scope() podScope { return podScope{g.Namespace, g.Selector.String()} }

func (g *NoPods) digest(v *view) reading {
	var running []obstacle
	for _, pod := range v.pods {
		if pod.Spec.NodeName != "" && !hasEnded(pod) {
			running = append(running, obstacle{node: pod.Spec.NodeName, text: pod.Namespace + "/" + pod.Name})
		}
	}
	// Any node may be the target, so this digest keeps every group.
	return reading{Obstacles: groupObstacles(running, len(running))}
}

func (g *NoPods) judge(r *reading, q *question) finding {
	if q.target == nil {
		if running, examples := r.Obstacles.without(nil, nil); running > 0 {
			return found(Closed, "still running: %s", listSome(examples, running))
		}
		return found(Open, "no pod %s is running", g.scope())
	}
	switch group := r.Obstacles.on(q.target.Name); {
	case group.Count == 0:
		return found(Open, "no pod %s is on %s", g.scope(), q.target.Name)
	case len(group.Examples) == 0:
		return finding{state: Closed, since: group.Since, evidence: fmt.Sprintf("%s runs %s %s", q.target.Name, count(group.Count, "pod"), g.scope())}
	default:
		return finding{state: Closed, since: group.Since, evidence: q.target.Name + " runs " + listSome(group.Examples, group.Count)}
	}
}
