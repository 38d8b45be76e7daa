package preflight

import (
	"bytes"
	"path"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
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

// AbsentMembers finds members of etcd whose Node was deleted before the run began.
// They are counted first, since only kubeadm's default names a member after its node.
func AbsentMembers(view *cluster.View, facts host.Facts) []v1alpha1.Finding {
	absent := slices.DeleteFunc(slices.Clone(facts.EtcdMembers), func(name string) bool { return view.NodeNamed(name) != nil })
	nodes := view.Members(cluster.ControlPlanePool, view.Nodes)
	if len(absent) == 0 || len(facts.EtcdMembers) <= len(nodes) {
		return nil
	}
	return []v1alpha1.Finding{Blocker("etcd", "", "etcd has %d members and the control plane %s, so none can be spared. No Node is named %s: bring it back, or remove the member",
		len(facts.EtcdMembers), words.Count(len(nodes), "node"), words.Sorted(absent))}
}

// Drain turns the forecast of a drain into findings.
func Drain(forecast drain.Result) []v1alpha1.Finding {
	var found findings
	if slices.ContainsFunc(forecast.In(drain.Evicting, drain.Waiting, drain.Surging, drain.Deleting), func(pod drain.Verdict) bool { return pod.EmptyDir }) {
		// It names no node, so that it is said once.
		found.warn("drain", "pods will lose their emptyDir data; drain.deleteEmptyDirData: false lists them as blockers")
	}
	for _, pod := range forecast.In(drain.Blocked, drain.Waiting, drain.Deleting) {
		switch {
		case pod.State == drain.Blocked && pod.Reason == drain.ReasonUnmanaged:
			found = append(found, Blocker("drain", forecast.Node, "%s/%s: %s; remove it, or set drain.force", pod.Namespace, pod.Name, pod.Message))
		case pod.State == drain.Blocked && pod.Reason == drain.ReasonEmptyDir:
			found = append(found, Blocker("drain", forecast.Node, "%s/%s: %s; remove it, or set drain.deleteEmptyDirData", pod.Namespace, pod.Name, pod.Message))
		case pod.State == drain.Blocked && pod.Reason == drain.ReasonBudgetTooTight:
			found = append(found, Blocker("drain", forecast.Node, "%s (in a run, set drain.onBlocked)", pod))
		case pod.State == drain.Blocked:
			found = append(found, Blocker("drain", forecast.Node, "%s", pod))
		case pod.Reason != drain.ReasonCritical && pod.Reason != drain.ReasonRunsToEnd:
			found = append(found, Warning("drain", forecast.Node, "%s", pod))
		}
	}
	return found
}
