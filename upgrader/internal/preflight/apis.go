package preflight

import (
	"bytes"
	"path"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/words"
)

const deprecatedMetric = "apiserver_requested_deprecated_apis"

// RemovedAPIs reads an API server's /metrics for APIs that were requested and that
// the target no longer serves. It warns and does not block: the metric remembers one
// request until the server restarts, long after its client was mended.
func RemovedAPIs(metrics []byte, target v1alpha1.Version) []v1alpha1.Finding {
	var found findings
	goal := parseRelease(string(target))
	if goal == nil {
		return nil // Hops reports it.
	}
	// Every API server has this one, while ours is absent until it has something to say.
	if !bytes.Contains(metrics, []byte("apiserver_request")) {
		found.warn(checkRemovedAPIs, "cannot tell which APIs are in use: the API server's metrics are missing")
		return found
	}
	removed, err := removedBy(metrics, goal)
	if err != nil {
		found.warn(checkRemovedAPIs, "cannot tell which APIs are in use: %v", err)
	}
	if len(removed) > 0 {
		found.warn(checkRemovedAPIs, "v%s no longer serves %s, requested since the API server started; its audit log names the clients (annotation k8s.io/removed-release)",
			goal, words.Some(removed, 12))
	}
	return found
}

func removedBy(metrics []byte, goal *version.Version) ([]string, error) {
	// The whole page is megabytes long.
	var ours bytes.Buffer
	for line := range bytes.Lines(metrics) {
		if bytes.HasPrefix(line, []byte(deprecatedMetric+"{")) {
			ours.Write(bytes.TrimSpace(line))
			ours.WriteByte('\n')
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&ours)
	if err != nil {
		return nil, err
	}
	var removed []string
	for _, series := range families[deprecatedMetric].GetMetric() {
		labels := map[string]string{}
		for _, label := range series.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		removal, err := version.ParseGeneric(labels["removed_release"])
		if err == nil && goal.AtLeast(removal) && series.GetUntyped().GetValue() > 0 {
			removed = append(removed, path.Join(labels["group"], labels["version"])+" "+labels["resource"])
		}
	}
	slices.Sort(removed)
	return slices.Compact(removed), nil
}
