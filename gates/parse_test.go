package gates

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/internal/decode"
)

const cleanPolicy = `apiVersion: nodegate.dev/v1alpha1
kind: Policy
action: enforce
gates:
  - name: night
    window: {days: [mon, tue, wed], from: "02:00", to: "18:30", timeZone: UTC}
  - name: settled
    soak: {duration: 24h, nodes: pool=web}
  - name: nodes
    nodesReady: {}
  - name: alerts
    alerts:
      prometheus: {url: "http://prometheus:9090"}
      includePending: true
      ignore: ['alertname="Noise"']
rules:
  - {name: all, gates: [night]}
`

func canonical(t testing.TB, policy *Policy) string {
	t.Helper()
	data, err := json.Marshal(policy)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return string(data)
}

func inConfigMap(policy string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: nodegate-policy}\ndata:\n  policy.yaml: |\n    " + strings.ReplaceAll(policy, "\n", "\n    ") + "\n"
}

func asUTF16(text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = binary.LittleEndian.AppendUint16(data, unit)
	}
	return string(data)
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	want := canonical(t, mustParse(t, cleanPolicy))
	for name, text := range map[string]string{
		"CRLF":                    strings.ReplaceAll(cleanPolicy, "\n", "\r\n"),
		"a byte-order mark":       "\ufeff" + cleanPolicy,
		"UTF-16":                  asUTF16(cleanPolicy),
		"document markers":        "\ufeff---\n# only a comment\n---\n" + cleanPolicy + "---\n",
		"comments":                strings.ReplaceAll(cleanPolicy, "\n", " # why\n"),
		"JSON":                    want,
		"no header":               strings.SplitN(cleanPolicy, "\n", 4)[3],
		"a ConfigMap":             inConfigMap(cleanPolicy),
		"a ConfigMap with CRLF":   strings.ReplaceAll(inConfigMap(cleanPolicy), "\n", "\r\n"),
		"a ConfigMap as JSON":     fmt.Sprintf(`{"kind": "ConfigMap", "data": {"policy.yaml": %q}}`, cleanPolicy),
		"among other manifests":   "kind: Service\n---\n" + inConfigMap(cleanPolicy) + "---\nkind: ConfigMap\n",
		"anchors and a merge key": "x-soak: &soak {duration: 1m, nodes: pool=web}\n" + strings.Replace(cleanPolicy, "nodes: pool=web", "<<: *soak", 1),
	} {
		t.Run(name, func(t *testing.T) { NewWithT(t).Expect(canonical(t, mustParse(t, text))).To(Equal(want)) })
	}
}

func TestAValueReadsTheSameHoweverItWasTyped(t *testing.T) {
	want := canonical(t, mustParse(t, cleanPolicy))
	for clean, spellings := range map[string][]string{
		`"02:00"`:               {"02:00", "2:00", "2am", "2 AM", "2", "02:00:00", "2:00 a.m."},
		`"18:30"`:               {"18:30", "6:30pm", "06:30 PM"},
		"[mon, tue, wed]":       {"[Mon, TUES, Wednesday]", "[mo, tu, we]", "mon-wed", `"mo,tu, we"`, "[wed, mon - tue, mon]", "[1, 2, 3]", "Monday to Wednesday"},
		"24h":                   {"1d", "1440m", "1440 minutes", "86400 seconds", "24hrs", "1 day", "24 Hours", "23h 60min", `" 24h "`, "23.5h30m"},
		"pool=web":              {"pool = web", "{pool: web}", "{matchLabels: {pool: web}}"},
		"UTC":                   {"utc"},
		"enforce":               {"Enforce"},
		"true":                  {"yes", `"True"`, "on"},
		"[night]":               {"night"},
		"nodesReady: {}":        {"nodesReady:", "nodesReady: {maxNotReady: 0}", `nodesReady: {maxNotReady: "0"}`},
		`['alertname="Noise"']`: {"Noise", "[alertname=Noise]", `'{ alertname = "Noise" }'`, "{matchers: Noise}"},
	} {
		for _, spelling := range spellings {
			t.Run(spelling, func(t *testing.T) {
				NewWithT(t).Expect(canonical(t, mustParse(t, strings.Replace(cleanPolicy, clean, spelling, 1)))).To(Equal(want))
			})
		}
	}
}

func TestNoonMidnightAndRangesOverTheWeekend(t *testing.T) {
	policy := oneGate(t, "window: {days: fri-mon, from: 12am, to: 12pm}")
	NewWithT(t).Expect((*conditionOf[*Windows](policy))[0].describe()).To(Equal("mon,fri,sat,sun 00:00-12:00 UTC"))
}

func TestAFaultyGateIsExplained(t *testing.T) {
	const alerts = `alerts: {prometheus: {url: "http://p"}, `
	for gate, want := range map[string]string{
		"":                                                   ": needs one of alerts, budget, custom, noPods, nodesReady, objects, podsReady, promql, smokeTest, soak, window or workloadsRecovered",
		"budget: {}, nodesReady: {}":                         ": is both budget and nodesReady; make a gate for each",
		"nodes_ready: {}":                                    `.nodes_ready: unknown field; did you mean "nodesReady"?`,
		"soak: {duraton: 1h}":                                `.soak.duraton: unknown field; did you mean "duration"?`,
		"soak: {duration: 1h, colour: red}":                  ".soak.colour: unknown field; use duration or nodes",
		"soak: {duration: 1h, duration: 2h}":                 ".soak.duration: is given twice",
		"soak: 10m":                                          ".soak: must be fields (name: value), not text",
		"soak: {}":                                           ".soak.duration: must be more than zero",
		"soak: {duration: }":                                 ".soak.duration: has no value",
		"soak: {duration: 10}":                               `.soak.duration: "10" is not a duration; give a unit`,
		"soak: {duration: 1M}":                               `.soak.duration: "1M" is not a duration`,
		"soak: {duration: 1 0m}":                             `.soak.duration: "1 0m" is not a duration`,
		"soak: {duration: -1h}":                              `.soak.duration: "-1h" is not a duration`,
		"budget: {maxUnavailable: 0.5}":                      `.budget.maxUnavailable: "0.5" is neither a count such as 1 nor a percentage`,
		"budget: {maxUnavailable: 101%}":                     `.budget.maxUnavailable: "101%" is neither`,
		`budget: {nodes: ""}`:                                ".budget.nodes: an empty selector is ambiguous",
		"budget: {nodes: a=b,c=d}":                           ".budget.c=d: unknown field; put a space after each colon, and quotes around a value that has a comma",
		"budget: {nodes: !gpu }":                             `.budget.nodes: YAML reads "!gpu" as a tag; put the value in quotes`,
		"budget: {nodes: {matchLabel: {a: b}}}":              `.budget.nodes.matchLabel: unknown field; did you mean "matchLabels"?`,
		"nodesReady: {conditions: [DiskPresure]}":            `.nodesReady.conditions[0]: "DiskPresure" is not a known condition; did you mean "DiskPressure"?`,
		"podsReady: {}":                                      ".podsReady: needs a namespace, a selector or both",
		"window: {days: []}":                                 ".window.days: an empty list is ambiguous; leave it out for every day, or use nodegate freeze",
		"window: []":                                         ".window: an empty list is ambiguous",
		"window: {from: 2am, to: 02:00}":                     ".window.to: equals from, which could mean never or always",
		"window: {from: 2am}":                                ".window.to: is required with from",
		"window: {start: 2am, to: 3am}":                      `.window.start: unknown field; did you mean "from"?`,
		"window: {from: 14pm, to: 3am}":                      `.window.from: "14pm" is not a time of day`,
		"window: {from: 2.30, to: 3am}":                      `.window.from: "2.30" is not a time of day`,
		"window: [{days: sat}, {days: [mon, t]}]":            `.window[1].days[1]: "t" is not a day`,
		"window: {days: [wednsdy]}":                          `.window.days[0]: "wednsdy" is not a day; did you mean "wednesday"?`,
		"window: {days: 0-7}":                                `.window.days: "0-7" could mean one day or all seven`,
		"window: {days: sat, timeZone: BST}":                 `.window.timeZone: "BST" is not an IANA time zone`,
		"window: {days: sat, timeZone: Local}":               ".window.timeZone: the local zone differs between machines",
		"window: {days: sat, timeZone: America/New York}":    `.window.timeZone: "America/New York" is not a time zone; did you mean "America/New_York"?`,
		"alerts: {}":                                         ".alerts.prometheus: needs either url or service",
		`alerts: {prometheus: {url: "p:9090"}}`:              ".alerts.prometheus.url: must be like http://host:9090",
		alerts + "block: []}":                                ".alerts.block: an empty list is ambiguous",
		alerts + `ignore: ["{}"]}`:                           ".alerts.ignore[0]: is empty, and would match every alert",
		alerts + `ignore: ['a=~"("']}`:                       `.alerts.ignore[0]: "a=~\"(\"" is not a list of matchers`,
		alerts + `ignore: [a=“b”]}`:                          `.alerts.ignore[0]: "a=“b”" has curly quotes`,
		alerts + "ignore: {matchers: A, until: 01/02/2027}}": `.alerts.ignore.until: "01/02/2027" is neither a date`,
		alerts + "block: [severty=page]}":                    `.alerts.block[0]: unknown label "severty"; did you mean "severity"?`,
		alerts + `block: ['a="b", a="c"']}`:                  ".alerts.block[0]: can match no alert: all its matchers must hold at once",
		alerts + "includePending: maybe}":                    `.alerts.includePending: "maybe" is neither true nor false`,
		alerts + "interval: 1ms}":                            ".alerts.interval: must be between 100ms and 10m",
		`promql: {prometheus: {url: "http://p"}, query: up}`: ".promql.closedWhen: is required: present, nonZero or zero",
	} {
		t.Run(gate, func(t *testing.T) {
			_, err := Parse([]byte("gates: [{name: g, " + gate + "}]"))
			NewWithT(t).Expect(err).To(HaveExactElements(WithTransform(Problem.String, HavePrefix("line 1: gates[0]"+want))))
		})
	}
}

func TestAFaultyFileIsExplained(t *testing.T) {
	bomb := []byte("x-0: &a0 [x, x, x, x, x, x, x, x, x]\n")
	for i := 1; i < 12; i++ {
		bomb = fmt.Appendf(bomb, "x-%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for name, c := range map[string]struct{ text, want string }{
		"empty":                  {"# nothing\n", "the policy is empty"},
		"cut short":              {"kind: Policy\ngates:\n", "line 2: gates: is required; write gates: [] for a policy that holds nothing"},
		"text":                   {"hello", "line 1: must be fields (name: value), not text"},
		"tabs":                   {"gates:\n\t- name: a\n", "line 2: not valid YAML: indent with spaces, not tabs"},
		"a Markdown fence":       {"```yaml\ngates: []\n```\n", "line 1: not valid YAML: remove the Markdown fence (```)"},
		"a non-breaking space":   {"action:\u00a0warn\ngates: []\n", "line 1: not valid YAML: replace the non-breaking space with a plain one"},
		"one as indentation":     {"gates: []\n\u00a0 rules: []\n", "line 2:   rules: unknown field; replace the non-breaking space with a plain one"},
		"bad syntax":             {"gates: []\nrules: a: b\n", "line 2: not valid YAML: mapping values are not allowed in this context"},
		"another kind":           {"kind: Deployment\nspec: {}\n", `line 1: kind: "Deployment" is not a policy; use Policy, or a ConfigMap with the key policy.yaml`},
		"another version":        {"apiVersion: v2\ngates: []", `line 1: apiVersion: "v2" is not supported; use nodegate.dev/v1alpha1`},
		"two policies":           {"gates: []\n---\ngates: []\n", "line 3: a second policy begins here; give only one"},
		"a ConfigMap without it": {"kind: ConfigMap\ndata: {policy.yml: x}", "line 1: the ConfigMap has no key policy.yaml in its data"},
		"a line in a ConfigMap":  {inConfigMap("gates: []\naction: enforced"), `line 7: action: unknown value "enforced"; did you mean "enforce"?`},
		"a rule with no gates":   {"gates: []\nrules:\n- name: r\n  gates:\n", "line 4: rules[0].gates: an empty list is ambiguous; leave it out for all gates, or use action: allow for none"},
		"an empty user":          {"gates: []\nrules: {name: r, match: {users: []}}", "line 2: rules.match.users: an empty list is ambiguous; leave it out to select all"},
		"too large":              {strings.Repeat("#", MaxPolicySize+1), "the file is larger than the limit of 256 KiB"},
		"too deep":               {strings.Repeat("[", 99) + strings.Repeat("]", 99), "the file is nested deeper than the limit of 32 levels"},
		"an alias to itself":     {"gates: &a [*a]", "the file is nested deeper than the limit of 32 levels"},
		"an alias bomb":          {string(bomb), "with its aliases written out, the file is over the limit of 50000 values or 1024 KiB"},
		"too many gates":         {"gates: [" + strings.Repeat("{},", 33) + "]", "line 1: gates: has 33 gates; the limit is 32"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Parse([]byte(c.text))
			NewWithT(t).Expect(err).To(MatchError(c.want))
		})
	}
}

func TestAllProblemsAreReportedAtOnce(t *testing.T) {
	_, err := Parse([]byte(`gates:
  - {name: a, saok: {duration: soon}}
  - {name: a, budget: {}}
rules:
  - {name: r, match: {operations: [drain]}, gates: [b]}
defaults: {annotations: {"not a key": x}, kinds: [Deployments]}
`))
	NewWithT(t).Expect(err).To(MatchError(`line 2: gates[0].saok: unknown field; did you mean "soak"?
line 2: gates[0].soak.duration: "soon" is not a duration; give a unit, as in 90s, 10m, 24h or 1d
line 3: gates[1].name: "a" is used twice
line 5: rules[0].match.operations[0]: unknown value "drain"; use cordon, lock, job, upgrade, reboot or take
line 5: rules[0].gates[0]: there is no gate "b"; use a
line 6: defaults.kinds[0]: unknown value "Deployments"; did you mean "Deployment"?
line 6: defaults.annotations: "not a key" is not a label or annotation key, such as example.com/name`))
}

func TestACredentialInAPolicyIsRefusedWithoutBeingRepeated(t *testing.T) {
	for _, endpoint := range []string{
		`{url: "http://me:TOKEN@p"}`, `{url: "http://p?key=TOKEN"}`, `"http://me:TOKEN@p"`, `{url: "http://p", bearerToken: TOKEN}`,
		`{url: "http://p", headers: {authorization: TOKEN}}`, `{url: "http://p", basicAuth: {username: me, password: TOKEN}}`,
	} {
		_, err := Parse([]byte("gates: {name: g, alerts: {prometheus: " + strings.ReplaceAll(endpoint, "TOKEN", token) + "}}"))
		NewWithT(t).Expect(err).To(MatchError(Not(ContainSubstring(token))))
	}
}

func TestDefaultsKeepTheirValuesAsTyped(t *testing.T) {
	policy := mustParse(t, "defaults: {annotations: {a: 010, b: yes, c: 1.10, d: '@every 1h', e: ' x '}}")
	NewWithT(t).Expect(policy.Defaults[0].Annotations).To(Equal(map[string]string{"a": "010", "b": "yes", "c": "1.10", "d": "@every 1h", "e": " x "}))
}

func examplePolicies(t testing.TB) [][]byte {
	t.Helper()
	files, err := filepath.Glob("../examples/policy-*.yaml")
	NewWithT(t).Expect(files, err).NotTo(BeEmpty())
	ofOperators, err := filepath.Glob("../examples/objects/*/policy.yaml")
	NewWithT(t).Expect(ofOperators, err).NotTo(BeEmpty())
	files = append(files, ofOperators...)
	texts := [][]byte{[]byte(cleanPolicy)}
	for _, file := range append(files, "testdata/every-field.yaml") {
		text, err := os.ReadFile(file)
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		texts = append(texts, text)
	}
	return texts
}

func TestJSONMayEscapeACharacterInTwoHalves(t *testing.T) {
	policy := mustParse(t, `{"gates": [], "rules": [{"name": "r", "match": {"users": ["\ud83d\ude00", "\\ud83d\\ude00"]}}]}`)
	NewWithT(t).Expect(policy.Rules[0].Match.Users).To(Equal([]string{"😀", `\ud83d\ude00`}))
}

func FuzzParse(f *testing.F) {
	for _, text := range examplePolicies(f) {
		mustParse(f, string(text))
		f.Add(text)
		f.Add([]byte(inConfigMap(string(text))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		policy, err := Parse(data)
		if err != nil {
			if problems, _ := errors.AsType[Problems](err); len(problems) == 0 || len(problems) > decode.MaxProblems+1 {
				t.Fatalf("the error is not a bounded list of problems: %v", err)
			}
			return
		}
		first := canonical(t, policy)
		if second := canonical(t, mustParse(t, first)); first != second {
			t.Fatalf("the policy changed on its way through JSON:\n%s\n%s", first, second)
		}
		Decide(policy, heldWorld.snapshot(t, policy), cordon("a"), noon)
	})
}

func TestAPolicyBuiltInGoIsValidatedLikeAFile(t *testing.T) {
	g := NewWithT(t)
	built := &Policy{Action: "Warn", Gates: []Gate{{Name: "settled", Condition: &Soak{Duration: Duration(time.Hour)}}}}
	g.Expect(built.Validate()).To(Succeed())
	g.Expect(built).To(Equal(mustParse(t, "{action: warn, gates: {name: settled, soak: {duration: 1h}}}")))

	faulty := &Policy{Action: "deny", Rules: []Rule{{Name: "r", Gates: []string{"d"}}}, Gates: []Gate{
		{Name: "a"}, {Name: "b", Condition: &Budget{MaxUnavailable: &Amount{Value: -1}}}, {Name: "c", Condition: &Windows{}},
	}}
	g.Expect(faulty.Validate()).To(ConsistOf(
		Problem{Path: "action", Message: `unknown value "deny"; use enforce, warn, audit or allow`},
		HaveField("Path", "gates[0]"), HaveField("Path", "gates[1].budget.maxUnavailable"), HaveField("Path", "gates[2].window"), HaveField("Path", "rules[0].gates[0]"),
	))
	faulty.Rules = nil
	g.Expect(Decide(faulty, nil, cordon("a"), noon).Allowed).To(BeFalse(), "an unknown action refuses")
}

func TestAnEmptyListBuiltInGoIsAsAmbiguousAsInAFile(t *testing.T) {
	none := []string{}
	policy := &Policy{
		Gates:    []Gate{{Name: "a", Condition: &Alerts{Block: []AlertMatch{}}}},
		Rules:    []Rule{{Name: "r", Gates: none, Match: &Match{Operations: []Operation{}, Users: none, Groups: none}}},
		Defaults: []Defaults{{Kinds: []WorkloadKind{}}},
	}
	problems := policy.Validate()
	for path := range strings.FieldsSeq("gates[0].alerts.block rules[0].gates rules[0].match.operations rules[0].match.users rules[0].match.groups defaults[0].kinds") {
		NewWithT(t).Expect(problems).To(ContainElement(And(HaveField("Path", path), HaveField("Message", ContainSubstring("ambiguous")))))
	}
}
