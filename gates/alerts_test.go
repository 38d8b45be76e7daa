package gates

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	testingclock "k8s.io/utils/clock/testing"
)

const quiet = "no blocking alert"

var (
	disk     = alerting("Disk severity=critical")
	watching = alerting("Watchdog severity=none").firing("")
)

func TestWhichAlertsBlock(t *testing.T) {
	plain := alerting("Disk")
	teams := alertServer{rules: []servedRule{plain.firing("team=sandbox").firing("team=platform"), watching}, labels: []string{"team"}}
	pending := serving(plain.after(time.Hour).active("pending", time.Minute, ""))
	runAlertCases(t, map[string]alertCase{
		"none":                     {"", serving(plain), Open, quiet},
		"any alert, by default":    {"", serving(plain.firing("osd=12")), Closed, `Disk{osd="12"} is firing`},
		"only in the series":       {"", alertServer{series: []string{"E", "D", "C", "B", "A"}}, Closed, "A is firing, B is firing, C is firing and 2 more"},
		"pending":                  {"", pending, Open, quiet},
		"pending, when asked":      {"includePending: yes", pending, Closed, "Disk is pending"},
		"those that always fire":   {"", serving(plain, watching, alerting("InfoInhibitor").firing("")), Open, quiet},
		"our own, even if blocked": {"block: severity=critical", serving(disk, alerting("NodegateRunStalled severity=critical").firing("")), Open, quiet},
		"ignored by label":         {"ignore: team=sandbox", teams, Closed, `Disk{team="platform"} is firing`},
		"blocked by label":         {"block: team=sandbox", teams, Closed, `Disk{team="sandbox"} is firing`},
		"ignore beats block":       {"block: Disk, ignore: ['team=~\"sandbox|platform\"']", teams, Open, quiet},
		"one entry needs all":      {`ignore: ['Disk{team="web"}', 'alertname="CPU", team="sandbox"']`, serving(plain.firing("team=sandbox")), Closed, `Disk{team="sandbox"} is firing`},
		"patterns are anchored":    {`ignore: 'alertname=~"Dis"'`, serving(plain.firing("")), Closed, "Disk is firing"},
		"an ignore that lasts":     {"ignore: {matchers: Disk, until: 2026-06-11}", serving(plain.firing("")), Open, quiet},
		"an ignore that expired":   {"ignore: {matchers: Disk, until: 2026-06-10T12:00:00Z}", serving(plain.firing("")), Closed, "Disk is firing"},
		"by an external label":     {"block: cluster=prod, externalLabels: {cluster: prod}", serving(plain.firing("")), Closed, "Disk is firing"},
		"about the target":         {"targetLabels: [node, instance]", serving(plain.firing("node=a").firing("instance=a:9100")), Open, "no blocking alert but 2 about a itself"},
		"about another node":       {"targetLabels: node", serving(plain.firing("node=a").firing("node=b")), Closed, `Disk{node="b"} is firing`},
		"about it, but not asked":  {"", serving(plain.firing("node=a")), Closed, `Disk{node="a"} is firing`},
	})
}

func TestSilences(t *testing.T) {
	const silencing = `alertmanager: {url: "URL"}, `
	const byName, notProd = `{"name": "alertname", "value": "Di.*", "isRegex": true}`, `{"name": "cluster", "value": "prod", "isEqual": false}`
	silenced := func(rule servedRule, state, matchers string) alertServer {
		return alertServer{rules: []servedRule{rule}, silences: `[{"status": {"state": "` + state + `"}, "matchers": [` + matchers + `]}]`}
	}
	firing := alerting("Disk").firing("")
	runAlertCases(t, map[string]alertCase{
		"active":                       {silencing, silenced(firing, "active", byName), Open, quiet},
		"expired":                      {silencing, silenced(firing, "expired", byName), Closed, "Disk is firing"},
		"of a rule that fails":         {silencing, silenced(disk.failing(), "active", byName), Open, quiet},
		"for other clusters":           {silencing + "externalLabels: {cluster: prod}", silenced(firing, "active", notProd), Closed, "Disk is firing"},
		"for this one among them":      {silencing + "externalLabels: {cluster: test}", silenced(firing, "active", notProd), Open, quiet},
		"on a label that we never see": {silencing, silenced(firing, "active", notProd), Closed, "Disk is firing"},
	})
}

func TestRulesThatCouldBlockMustBeEvaluated(t *testing.T) {
	const critical, fails = "block: severity=critical", "the rule Disk fails; mend it, or add its alert to ignore: many-to-many"
	recorded := disk.reading("job:free:ratio < 0.1")
	runAlertCases(t, map[string]alertCase{
		"no rules":                   {"", serving(), Unknown, "Prometheus lists no alerting rules..."},
		"a heartbeat and no rules":   {"heartbeat: Watchdog", alertServer{series: []string{"Watchdog"}}, Unknown, "Prometheus lists no alerting rules..."},
		"only a heartbeat's rule":    {"", serving(watching), Unknown, "no alerting rule could block; load this cluster's rules"},
		"failing":                    {critical, serving(disk.failing()), Unknown, fails},
		"two failing":                {critical, serving(alerting("Net").failing(), disk.failing()), Unknown, fails + " (and 1 other rule)"},
		"failing, of any severity":   {critical, serving(alerting("Disk severity={{$labels.level}}").failing()), Unknown, fails},
		"failing, but never blocks":  {critical, serving(disk, alerting("Chat severity=info").failing()), Open, quiet},
		"failing, but ignored":       {"ignore: Chat", serving(disk, alerting("Chat").failing()), Open, quiet},
		"failing, and part ignored":  {"ignore: ['Disk{team=\"web\"}']", serving(disk.failing()), Unknown, fails},
		"failing, while one fires":   {"", serving(disk.failing(), alerting("Net").firing("")), Closed, "Net is firing"},
		"failing, target's alert":    {"targetLabels: node", serving(disk.failing(), alerting("Net").firing("node=a")), Unknown, fails},
		"not evaluated yet":          {"", serving(disk.evaluated(time.Time{})), Unknown, "the rule Disk has not been evaluated yet"},
		"a little late":              {"", serving(disk.evaluated(noon.Add(-time.Minute))), Open, quiet},
		"stuck":                      {"", serving(disk.evaluated(noon.Add(-time.Hour))), Unknown, "the rule Disk was last evaluated at 2026-06-10T11:00:00Z..."},
		"resting on a failing rule":  {"", serving(recording("job:free", "x").failing(), recording("job:free:ratio", "job:free / 2"), recorded), Unknown, "the recording rule job:free, which..."},
		"beside an unrelated one":    {"", serving(recording("job:free", "x").failing(), recorded), Open, quiet},
		"the heartbeat":              {"heartbeat: Alive", serving(disk, alerting("Alive").firing("")), Open, quiet},
		"a heartbeat that's pending": {"heartbeat: Alive", serving(disk, alerting("Alive").active("pending", 0, "")), Unknown, "the heartbeat alert Alive is not firing..."},
	})
}

func TestASelectionMustBeAbleToMatch(t *testing.T) {
	const cannot = "no alerting rule can match ..."
	labelled := alertServer{rules: []servedRule{disk, alerting("Net")}, labels: []string{"namespace", "severity"}}
	shared := func(clusters ...string) (s alertServer) {
		for _, name := range clusters {
			s.rules = append(s.rules, alerting("Disk severity=critical cluster="+name), alerting("Watchdog cluster="+name).firing(""))
		}
		return s
	}
	borrowed := shared("test")
	borrowed.rules = append(borrowed.rules, alerting("Disk cluster=prod"))
	grouped := func(clusters ...string) alertServer {
		return alertServer{rules: []servedRule{disk.reading("sum by (cluster) (up) == 0")}, labels: []string{"cluster"}, clusters: clusters}
	}
	rulerOnly := shared("test")
	rulerOnly.rules, rulerOnly.clusters = append(rulerOnly.rules, alerting("CompactHalted")), []string{"prod", "test"}
	renamed := serving(alerting("Disk k8s_cluster=prod"), alerting("Watchdog k8s_cluster=test").firing(""))
	runAlertCases(t, map[string]alertCase{
		"a label that rules only group by": {"block: cluster=prod", grouped(), Unknown, cannot},
		"the same, in ignore":              {`ignore: 'cluster!="prod"'`, grouped(), Unknown, `cluster!="prod" in ignore matches every alert...`},
		"a database's cluster":             {"block: cluster=prod", grouped("postgres"), Unknown, cannot},
		"rules for all clusters":           {"block: cluster=prod", grouped("prod", "test"), Open, quiet},
		"only the shared server's rules":   {"block: cluster=prod", rulerOnly, Unknown, "the server lists other clusters' rules..."},
		"another name for the label":       {"block: k8s_cluster=prod, heartbeat: Watchdog", renamed, Unknown, "the heartbeat alert Watchdog is not firing..."},
		"a value that no rule has":         {"block: severity=critcal", labelled, Unknown, `no alerting rule can match severity="critcal" in block...`},
		"an alert that has no rule":        {"block: [Disk, CephDown]", labelled, Unknown, `no alerting rule can match alertname="CephDown" in block...`},
		"a label of the series":            {"block: namespace=shop", labelled, Open, quiet},
		"a label that the query makes":     {"block: team=db", serving(disk.reading(`label_replace(up, "team", "db", "", "")`)), Open, quiet},
		"an external label":                {"block: cluster=prod", labelled, Unknown, cannot},
		"one that is declared":             {"block: cluster=prod, externalLabels: {cluster: prod}", labelled, Open, quiet},
		"entries that have expired":        {"block: {matchers: Disk, until: 2026-01-01}", labelled, Unknown, "every entry of block has expired..."},
		"ignoring all by a slip":           {`ignore: 'cluster!="prod"'`, serving(disk.firing("")), Unknown, `cluster!="prod" in ignore matches every alert...`},
		"ignoring all but some":            {`ignore: ['namespace!="shop"', 'severity!="critical"']`, labelled, Open, quiet},
		"a shared server":                  {"block: cluster=prod, heartbeat: Watchdog", shared("test", "prod"), Open, quiet},
		"another cluster's rules":          {"block: cluster=prod", shared("test"), Unknown, cannot},
		"the same, by external labels":     {"externalLabels: {cluster: prod}", shared("test"), Unknown, "no alerting rule could block..."},
		"the same, by ignore":              {`ignore: 'cluster!="prod"'`, shared("test"), Unknown, "no alerting rule could block..."},
		"another cluster's heartbeat":      {"block: cluster=prod, heartbeat: Watchdog", borrowed, Unknown, "the heartbeat alert Watchdog is not firing..."},
	})
}

func TestRulesMustHaveHadTheirTimeSinceARestart(t *testing.T) {
	const young, resumed = "the evaluator started at ...", "Disk has been pending since soon after the evaluator started..."
	short, long := disk.after(7*time.Minute), disk.after(4*time.Hour)
	upFor := func(uptime time.Duration, rules ...servedRule) alertServer {
		return alertServer{rules: rules, uptime: uptime}
	}
	queried := func(rules ...servedRule) alertServer { return alertServer{rules: rules, querier: true} }
	beating := func(age time.Duration) servedRule { return alerting("Watchdog").active("firing", age, "") }
	runAlertCases(t, map[string]alertCase{
		"before the first scrapes":       {"", upFor(time.Minute, disk), Unknown, young},
		"after them":                     {"", upFor(2*time.Minute, disk), Open, quiet},
		"within for":                     {"", upFor(8*time.Minute, short), Unknown, young},
		"past for":                       {"", upFor(9*time.Minute, short), Open, quiet},
		"past it, but not evaluated":     {"", upFor(9*time.Minute, short.evaluated(noon.Add(-time.Minute))), Unknown, young},
		"a for that never blocks":        {"ignore: Chat", upFor(9*time.Minute, short, alerting("Chat").after(time.Hour)), Open, quiet},
		"pending blocks, so no for":      {"includePending: yes", upFor(2*time.Minute, short), Open, quiet},
		"a long for, too soon":           {"", upFor(15*time.Minute, long), Unknown, young},
		"a long for, and none pending":   {"", upFor(17*time.Minute, long), Open, quiet},
		"pending all along":              {"", upFor(time.Hour, long.active("pending", time.Hour, "")), Unknown, resumed},
		"pending once its data was back": {"", upFor(time.Hour, long.active("pending", 50*time.Minute, "")), Unknown, resumed},
		"pending long after the start":   {"", upFor(time.Hour, long.active("pending", 30*time.Minute, "")), Open, quiet},
		"minUptime":                      {"minUptime: 1h", upFor(30*time.Minute, short), Unknown, "the evaluator started at 2026-06-10T11:30:00Z, less than 1h ago..."},
		"a querier, no alert":            {"", queried(short), Open, quiet},
		"a querier, one pending":         {"", queried(short.active("pending", time.Minute, "")), Unknown, "Disk is pending, and may have been firing before a restart..."},
		"a querier's own uptime":         {"minUptime: 1h", queried(short), Unknown, "minUptime needs the evaluator's start..."},
		"a heartbeat that is young":      {"", queried(short, beating(5*time.Minute)), Unknown, young},
		"an old one, and one pending":    {"minUptime: 1h", queried(short.active("pending", time.Minute, ""), beating(2*time.Hour)), Open, quiet},
		"the youngest of two replicas":   {"", queried(short, beating(time.Minute), beating(time.Hour)), Unknown, young},
	})
	policy, snapshot := upFor(time.Minute, disk, short).read(t, "")
	NewWithT(t).Expect(Survey(policy, snapshot, nil, noon)[0].OpensAt).To(Equal(at("2026-06-10T12:07:35Z")))
}

func TestAnAlertThatFiredHoldsWhileItIsPendingAgain(t *testing.T) {
	var current alertServer
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { current.ServeHTTP(w, r) }))
	defer server.Close()
	policy := oneGate(t, fmt.Sprintf("alerts: {prometheus: {url: %q}}", server.URL))
	poll := conditionOf[*Alerts](policy).newPoll(&environment{Options: Options{Clock: testingclock.NewFakePassiveClock(noon)}})
	slow := disk.after(time.Hour)
	pending := slow.active("pending", 0, "")
	for i, step := range []struct {
		rule servedRule
		want State
	}{{slow.firing(""), Closed}, {slow.evaluated(time.Time{}), Unknown}, {pending, Unknown}, {pending, Unknown}, {slow, Open}, {pending, Open}} {
		current = serving(step.rule)
		NewWithT(t).Expect(evaluateData(policy, poll(t.Context())).State).To(Equal(step.want), "step %d", i)
	}
}

func TestWhatOurOwnWorkCausesDoesNotBlock(t *testing.T) {
	const exporter = " container=kube-rbac-proxy-main endpoint=https-main instance=10.244.1.7:8443 job=kube-state-metrics condition=true"
	failed := func(job string) alertServer {
		return serving(alerting("KubeJobFailed severity=warning").firing(job + exporter))
	}
	runAlertCases(t, map[string]alertCase{
		"our Job":              {"", failed("namespace=ng job_name=run-upgrade-w1-417cad9e6f"), Open, quiet},
		"another, beside ours": {"", failed("namespace=ng job_name=backup-29811230"), Closed, "KubeJobFailed{..."},
		"one in another namespace": {"block: severity=warning", failed("namespace=shop job_name=run-upgrade-w1-417cad9e6f"), Closed,
			`KubeJobFailed{job_name="run-upgrade-w1-417cad9e6f",namespace="shop",severity="warning",condition="true",...} is firing`},
	})

	policy, snapshot := serving(alerting("KubeVersionMismatch").active("firing", time.Hour, "")).read(t, "")
	after := func(upgrades ...Period) Result {
		snapshot.Upgrades = upgrades
		return Survey(policy, snapshot, nil, noon)[0]
	}
	const fires, ours = "KubeVersionMismatch is firing", "no blocking alert but KubeVersionMismatch, which our own upgrade caused"
	morning := noon.Add(-3 * time.Hour)
	expectResult(t, after(), Closed, fires)
	expectResult(t, after(Period{From: morning}), Open, ours)
	expectResult(t, after(Period{From: morning, Until: noon}), Open, ours)
	expectResult(t, after(Period{From: morning, Until: morning.Add(time.Hour)}, Period{From: noon}), Closed, fires)
}

func TestAClosedAlertsGateSaysSinceWhen(t *testing.T) {
	policy, snapshot := serving(disk.active("firing", 3*time.Hour, "node=a").active("firing", 2*time.Hour, "node=b").active("firing", time.Hour, "node=c")).
		read(t, "targetLabels: node")
	NewWithT(t).Expect(Survey(policy, snapshot, &Node{Name: "a"}, noon)[0].Since).To(Equal(noon.Add(-2 * time.Hour)))
}
