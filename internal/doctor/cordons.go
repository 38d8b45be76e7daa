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
	for i := range f.nodes.value {
		node := &f.nodes.value[i]
		if !node.Spec.Unschedulable {
			continue
		}
		who, since := cordonOf(node)
		if since.IsZero() {
			forgotten = append(forgotten, fmt.Sprintf("%s (by %s, time not recorded)", node.Name, who))
		} else if age := f.now.Sub(since); age > forgottenAfter {
			forgotten = append(forgotten, fmt.Sprintf("%s (by %s, %s ago)", node.Name, who, duration.HumanDuration(age)))
		}
	}
	if len(forgotten) > 0 {
		return found(Warn, "uncordon each that is back in order; leave the others out of the budget's selector",
			"long cordons use up the budget: %s", firstFew(forgotten))
	}
	return orFine(cannotTell(f.nodes.err), "no node has been cordoned for over %.0f hours", forgottenAfter.Hours())
}

// cordonOf tells who cordoned a node and when, from the API server's records.
// A field manager's time moves with its later writes, so the taint's is preferred.
func cordonOf(node *corev1.Node) (who string, since time.Time) {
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
	return cmp.Or(drain.CordonOwner(node), who, "someone"), since
}
