package gates

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/internal/kube"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/gates/internal/obstacle"
	"github.com/nodegate/nodegate/gates/internal/watchcache"
	"github.com/nodegate/nodegate/internal/noderecord"
	"github.com/nodegate/nodegate/internal/words"
)

// recordedCondition is a kind of gate whose data is the record that package recovery keeps. It sees the nodes too.
type recordedCondition interface {
	Condition
	summarizeRecord(v *view, record *noderecord.Record) data
}

// owingNode is a node that has yet to prove that its maintenance did no harm.
type owingNode struct {
	Name     string    `json:"name"`
	Evidence string    `json:"evidence"`
	Since    time.Time `json:"since,omitzero"`
	// Damaged is set once this is more than the usual wait.
	Damaged bool `json:"damaged,omitempty"`
	// UnlessClaimed is set if the node was taken with no cordon, and so has not returned while it has a slot.
	UnlessClaimed bool `json:"unlessClaimed,omitempty"`
}

type owingDetail struct {
	// Owing has the damaged nodes first. More counts those past the bound.
	Owing []owingNode `json:"owing,omitempty"`
	More  int         `json:"more,omitempty"`
	// Mendable are the nodes that neither kind of gate holds, or two damaged nodes would hold each other.
	Mendable []string `json:"mendable,omitempty"`
}

// maxOwing bounds a gate's data, as after a whole cluster has lost power.
const maxOwing = 32

func newOwing(owing []owingNode, v *view, record *noderecord.Record) owingDetail {
	var damaged, waiting []owingNode
	for _, node := range owing {
		node.Evidence = words.Line(node.Evidence, maxEvidence)
		if node.Damaged {
			damaged = append(damaged, node)
		} else {
			waiting = append(waiting, node)
		}
	}
	detail := owingDetail{Owing: append(damaged, waiting...)[:min(len(owing), maxOwing)], More: max(len(owing)-maxOwing, 0)}
	suspects := slices.AppendSeq(slices.Collect(maps.Keys(record.Taken)), maps.Keys(record.Recovered))
	for _, node := range v.needingSmokeTest(record) {
		suspects = append(suspects, node.Name)
	}
	for _, node := range kube.NodesNamed(v.nodes, suspects) {
		if record.Damaged(node) {
			detail.Mendable = append(detail.Mendable, node.Name)
		}
	}
	return detail
}

func evaluateOwing(d *data, e *evaluation) Result {
	detail := detailOf[owingDetail](d)
	owing := slices.DeleteFunc(detail.Owing, func(node owingNode) bool {
		return e.isTarget(node.Name) || node.UnlessClaimed && len(e.Slots[node.Name].Claims) > 0
	})
	switch {
	case slices.Contains(detail.Mendable, e.targetName()):
		return found(Open, "%s has yet to recover, and may be taken out to be mended", e.target.Name)
	case len(owing)+detail.More == 0:
		return found(Open, "%s", d.Summary)
	case len(owing) == 0:
		return found(Closed, "%s have yet to recover", words.Count(detail.More, "node"))
	}
	result := Result{State: Closed, Evidence: owing[0].Evidence, Since: owing[0].Since, Settling: !owing[0].Damaged}
	if others := len(owing) - 1 + detail.More; others > 0 {
		result.Evidence = words.Truncate(result.Evidence, maxEvidence-30) + "; and " + words.Count(others, "more node")
	}
	return result
}

// isMendable is true of a target that may be why a gate of recovery is closed.
func (e *evaluation) isMendable() bool {
	for _, d := range e.data {
		if slices.Contains(detailOf[owingDetail](&d).Mendable, e.targetName()) {
			return true
		}
	}
	return false
}

// withLeftOut adds to the summary of an open gate what could not be checked on each node.
func withLeftOut[T any](summary string, v *view, byNode map[string]T, leftOutOf func(T) []string) string {
	var leftOut []string
	for _, node := range kube.NodesNamed(v.nodes, slices.Collect(maps.Keys(byNode))) {
		if checks := leftOutOf(byNode[node.Name]); len(checks) > 0 {
			leftOut = append(leftOut, "on "+node.Name+", "+strings.Join(checks, "; "))
		}
	}
	if len(leftOut) > 0 {
		summary += ", but not all could be checked: " + obstacle.List(leftOut, len(leftOut))
	}
	return words.Line(summary, maxEvidence)
}

// recordSource watches the record, and decodes each version once.
type recordSource struct {
	*watchcache.Cache[*corev1.ConfigMap]
	decodedFrom *corev1.ConfigMap
	record      noderecord.Record
	err         error
}

func newRecordSource(env *environment) *recordSource {
	configMaps := env.client.CoreV1().ConfigMaps(cmp.Or(env.Namespace, "nodegate"))
	whole := func(configMap *corev1.ConfigMap) *corev1.ConfigMap { return configMap }
	return &recordSource{Cache: watchcache.New(env.watchOptions(), "ConfigMap "+noderecord.Name, configMaps, watchcache.Named(noderecord.Name), whole)}
}

// summarize gives data that is no newer than the record, so that a recorder which has stopped opens nothing.
func (s *recordSource) summarize(c recordedCondition, v *view, nodes watchcache.Status) (d data) {
	configMaps, status := s.List(v.now)
	if status = status.Worse(nodes); status.Failure != "" {
		return unreadable("%s", status.Failure)
	} else if status.At.IsZero() {
		return data{}
	} else if len(configMaps) == 0 {
		return unreadable("there is no ConfigMap %s yet; an installed nodegate writes it", noderecord.Name)
	}
	if configMaps[0] != s.decodedFrom {
		s.decodedFrom = configMaps[0]
		s.record, s.err = noderecord.Read(configMaps[0])
	}
	if s.err != nil {
		return unreadable("%v", s.err)
	}
	d = c.summarizeRecord(v, &s.record)
	d.At = obstacle.Earliest(status.At, s.record.At)
	return d
}
