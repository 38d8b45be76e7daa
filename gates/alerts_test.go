package gates

import (
	"strings"
	"testing"

	"github.com/prometheus/common/model"
)

// alert makes a firing alert from its name and label=value pairs.
func alert(description string) *model.Sample {
	parts := strings.Fields(description)
	metric := model.Metric{"__name__": "ALERTS", "alertname": model.LabelValue(parts[0]), "alertstate": "firing"}
	for _, pair := range parts[1:] {
		name, value, _ := strings.Cut(pair, "=")
		metric[model.LabelName(name)] = model.LabelValue(value)
	}
	return &model.Sample{Metric: metric, Value: 1}
}

func judgeReading(policy *Policy, r reading) Result {
	snapshot := &Snapshot{Readings: Readings{}}
	put(snapshot, &policy.Gates[0], r)
	return Survey(policy, snapshot, &Node{Name: "a"}, noon)[0]
}

func TestAlerts(t *testing.T) {
	const quiet, silencing = "no blocking alert", `alertmanager: {url: "http://am"}, `
	const teams = "Disk team=sandbox, Disk team=platform, Watchdog"
	silence := func(state, matchers string) string {
		return `[{"status": {"state": "` + state + `"}, "matchers": [` + matchers + `]}]`
	}
	const disk, notProd = `{"name": "alertname", "value": "Di.*", "isRegex": true}`, `{"name": "cluster", "value": "prod", "isEqual": false}`
	cases := map[string]struct {
		settings, alerts, silences string
		state                      State
		evidence                   string
	}{
		"none":                     {"", "", "", Open, quiet},
		"any alert, by default":    {"", "CephOSDDown osd=12", "", Closed, `CephOSDDown{osd="12"} is firing`},
		"many":                     {"", "E, D, C, B, A", "", Closed, "A is firing, B is firing, C is firing and 2 more"},
		"pending":                  {"", "Disk alertstate=pending", "", Open, quiet},
		"pending, when asked":      {"includePending: yes", "Disk alertstate=pending", "", Closed, "Disk is pending"},
		"those that always fire":   {"", "Watchdog, InfoInhibitor", "", Open, quiet},
		"our own, even if blocked": {"block: NodegateRunStalled", "NodegateRunStalled", "", Open, quiet},
		"ignored by label":         {"ignore: team=sandbox", teams, "", Closed, `Disk{team="platform"} is firing`},
		"blocked by label":         {"block: team=sandbox", teams, "", Closed, `Disk{team="sandbox"} is firing`},
		"ignore beats block":       {"block: Disk, ignore: ['team=~\"sandbox|platform\"']", teams, "", Open, quiet},
		"one entry needs all":      {`ignore: ['Disk{team="web"}', 'alertname="CPU", team="sandbox"']`, "Disk team=sandbox", "", Closed, `Disk{team="sandbox"} is firing`},
		"patterns are anchored":    {`ignore: 'alertname=~"Disk"'`, "DiskFull", "", Closed, "DiskFull is firing"},
		"an ignore that lasts":     {"ignore: {matchers: Disk, until: 2026-06-11}", "Disk", "", Open, quiet},
		"an ignore that expired":   {"ignore: {matchers: Disk, until: 2026-06-10T12:00:00Z}", "Disk", "", Closed, "Disk is firing"},
		"the heartbeat":            {"heartbeat: Alive", "Alive", "", Open, quiet},
		"no heartbeat":             {"heartbeat: Alive", "Alive alertstate=pending", "", Unknown, "the heartbeat alert Alive is not firing, so other alerts may be missing too"},
		"about the target":         {"targetLabels: [node, instance]", "Disk node=a, Down instance=a:9100", "", Open, "no blocking alert but 2 about a itself"},
		"about another node":       {"targetLabels: node", "Disk node=a, Disk node=b", "", Closed, `Disk{node="b"} is firing`},
		"about it, but not asked":  {"", "Disk node=a", "", Closed, `Disk{node="a"} is firing`},
		"silenced":                 {silencing, "Disk", silence("active", disk), Open, quiet},
		"a silence that expired":   {silencing, "Disk", silence("expired", disk), Closed, "Disk is firing"},
		"silenced in other clusters": {silencing + "externalLabels: {cluster: prod}", "Disk", silence("active", disk+","+notProd),
			Closed, "Disk is firing"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			policy := oneGate(t, `alerts: {prometheus: {url: "http://p"}, `+c.settings+"}")
			var alerts model.Vector
			for _, description := range strings.FieldsFunc(c.alerts, func(r rune) bool { return r == ',' }) {
				alerts = append(alerts, alert(description))
			}
			silences, _ := parseSilences([]byte(c.silences))
			expectResult(t, judgeReading(policy, policy.Gates[0].Alerts.digest(alerts, silences, noon)), c.state, c.evidence)
		})
	}
}
