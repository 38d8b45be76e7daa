package cluster

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// Metrics is what a replica exposes at this moment.
func (r *Replica) Metrics(ctx context.Context) (string, error) {
	text, err := fetch(ctx, http.MethodGet, r.MetricsURL)
	return string(text), err
}

// APIServerMetrics is what the API server exposes at this moment.
func (c *Cluster) APIServerMetrics(ctx context.Context) (string, error) {
	text, err := c.Clientset.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	return string(text), err
}

// SumSeries adds up a metric's series whose labels contain each of the parts.
func SumSeries(metrics, name string, parts ...string) (sum float64) {
	for line := range strings.Lines(metrics) {
		rest, found := strings.CutPrefix(strings.TrimSpace(line), name)
		lacks := func(part string) bool { return !strings.Contains(rest, part) }
		if !found || strings.IndexAny(rest, "{ ") != 0 || slices.ContainsFunc(parts, lacks) {
			continue
		}
		value, _ := strconv.ParseFloat(rest[strings.LastIndexByte(rest, ' ')+1:], 64) // Prometheus's libraries write only numbers here.
		sum += value
	}
	return sum
}
