package doctor

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodegate/nodegate/drain"
)

// forgottenAfter matches the alert NodegateNodeCordonedTooLong.
const forgottenAfter = 4 * time.Hour

func checkCordons(f *Facts) []Finding {
	var forgotten []string
	for _, cordon := range Cordons(f.nodes.value) {
		if cordon.since.IsZero() || f.now.Sub(cordon.since) > forgottenAfter {
			forgotten = append(forgotten, cordon.Describe(f.now))
		}
	}
	if len(forgotten) > 0 {
		return found(Warn, "uncordon each that is back in order; leave the others out of the budget's selector",
			"long cordons use up the budget: %s", firstFew(forgotten))
	}
	return orFine(cannotTell(f.nodes.err), "no node has been cordoned for over %.0f hours", forgottenAfter.Hours())
}

// Cordon is a node that is cordoned.
type Cordon struct {
	node, by string
	since    time.Time
}

// Describe names the node, who cordoned it and how long ago.
func (c Cordon) Describe(now time.Time) string {
	if c.since.IsZero() {
		return fmt.Sprintf("%s (by %s, time not recorded)", c.node, c.by)
	}
	return fmt.Sprintf("%s (by %s, %s ago)", c.node, c.by, duration.HumanDuration(now.Sub(c.since)))
}

// Cordons finds the cordons among nodes that still have their managed fields.
func Cordons(nodes []corev1.Node) (cordons []Cordon) {
	for i := range nodes {
		if nodes[i].Spec.Unschedulable {
			cordons = append(cordons, cordonOf(&nodes[i]))
		}
	}
	return cordons
}

// cordonOf goes by the API server's records. A field manager's time moves with
// its later writes, so the taint's is preferred.
func cordonOf(node *corev1.Node) Cordon {
	var who string
	var since time.Time
	for _, entry := range node.ManagedFields {
		fields, err := json.Marshal(entry.FieldsV1)
		if err == nil && entry.Time != nil && bytes.Contains(fields, []byte(`"f:unschedulable"`)) {
			who, since = entry.Manager, entry.Time.Time
		}
	}
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeUnschedulable && taint.TimeAdded != nil {
			since = taint.TimeAdded.Time
		}
	}
	return Cordon{node: node.Name, by: cmp.Or(drain.CordonOwner(node), who, "someone"), since: since}
}
