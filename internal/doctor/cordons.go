package doctor

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodegate/nodegate/internal/kube"
)

// forgottenAfter matches the alert NodegateNodeCordonedTooLong.
const forgottenAfter = 4 * time.Hour

func checkCordons(f *Facts) []Finding {
	var forgotten []string
	for _, node := range kube.PointersTo(f.nodes.value) {
		if !node.Spec.Unschedulable {
			continue
		}
		if _, since := cordonOf(node); since.IsZero() || f.now.Sub(since) > forgottenAfter {
			forgotten = append(forgotten, DescribeCordon(node, f.now))
		}
	}
	if len(forgotten) > 0 {
		return warnOf(forgotten, "uncordon each that is back in order; leave the others out of the budget's selector", "long cordons use up the budget: %s")
	}
	return orFine(cannotTell(f.nodes.err), "no node has been cordoned for over %.0f hours", forgottenAfter.Hours())
}

// DescribeCordon names a cordoned node, who cordoned it and how long ago. The node must still have its managed fields.
func DescribeCordon(node *corev1.Node, now time.Time) string {
	who, since := cordonOf(node)
	if since.IsZero() {
		return fmt.Sprintf("%s (by %s, time not recorded)", node.Name, who)
	}
	return fmt.Sprintf("%s (by %s, %s ago)", node.Name, who, duration.HumanDuration(now.Sub(since)))
}

// cordonOf goes by the API server's records. A field manager's time moves with
// its later writes, so the taint's is preferred.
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
	return cmp.Or(kube.CordonOwner(node), who, "someone"), since
}
