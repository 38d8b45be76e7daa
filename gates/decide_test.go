package gates

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	. "github.com/onsi/gomega"
)

func cordon(name string) Request {
	return Request{Operation: OperationCordon, User: "alice", Node: &Node{Name: name}}
}

// heldPolicy has, for heldWorld at noon, one open gate and two closed ones.
const heldPolicy = `
gates:
  - {name: nodes, nodesReady: {}}
  - {name: budget, budget: {}}
  - {name: night, window: {from: 2am, to: 6am}}
`

var heldWorld = world{nodes: nodes(node("a"), node("b", cordoned))}

func asked(v Verdict) string {
	var names []string
	for _, result := range v.Gates {
		names = append(names, result.Name)
	}
	return strings.Join(names, " ")
}

func TestTheFirstMatchingRuleDecides(t *testing.T) {
	policy := mustParse(t, heldPolicy+`
action: audit
rules:
  - {name: autoscaler, match: {users: "system:serviceaccount:*:cluster-autoscaler"}, action: allow}
  - {name: people, match: {groups: ["oidc:*/ops"]}, exclude: {users: intern}, gates: [night, nodes], action: warn}
  - {name: gpu-jobs, match: {operations: job, nodes: gpu}, gates: budget, action: enforce}
  - {name: reboots, match: {operations: [cordon, reboot]}, gates: night}
`)
	a, gpu, ops := &Node{Name: "a"}, &Node{Name: "a", Labels: map[string]string{"gpu": ""}}, []string{"x", "oidc:eu/west/ops"}
	const autoscaler = "system:serviceaccount:kube-system:cluster-autoscaler"
	cases := map[string]struct {
		request     Request
		rule, gates string
		action      Action
		allowed     bool
	}{
		"a user glob":                        {Request{User: autoscaler, Groups: ops, Node: a}, "autoscaler", "", Allow, true},
		"a glob matches the whole name":      {Request{User: autoscaler + "-2", Node: a}, "", "", Allow, true},
		"a group glob spans slashes":         {Request{Groups: ops, Node: a}, "people", "nodes night", Warn, true},
		"excluded, so the next rule":         {Request{User: "intern", Groups: ops, Operation: OperationJob, Node: gpu}, "gpu-jobs", "budget", Enforce, false},
		"every field must match":             {Request{Operation: OperationJob, Node: a}, "", "", Allow, true},
		"a node selector needs a target":     {Request{Operation: OperationJob}, "", "", Allow, true},
		"the policy's action is the default": {Request{Operation: OperationCordon, Node: a}, "reboots", "night", Audit, true},
		"our run waits under audit":          {Request{Operation: OperationReboot, Node: a}, "reboots", "night", Enforce, false},
		"our run waits under warn":           {Request{Operation: OperationReboot, Groups: ops, Node: a}, "people", "nodes night", Enforce, false},
		"our run passes under allow":         {Request{Operation: OperationReboot, User: autoscaler, Node: a}, "autoscaler", "", Allow, true},
		"our run with no rule waits for all": {Request{Operation: OperationUpgrade, Node: a}, "", "nodes budget night", Enforce, false},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			v := Decide(policy, heldWorld.snapshot(t, policy), c.request, noon)
			NewWithT(t).Expect([]any{v.Rule, asked(v), v.Action, v.Allowed}).To(Equal([]any{c.rule, c.gates, c.action, c.allowed}))
		})
	}
}

func TestOverrides(t *testing.T) {
	policy, later := mustParse(t, heldPolicy), noon.Add(time.Hour)
	const untouched = "nodes=open budget=closed night=closed"
	cases := map[string]struct {
		overrides []Override
		want      string
	}{
		"all gates":             {[]Override{{Name: "o", State: Open, Until: later}}, "nodes=open budget=open/o night=open/o"},
		"named gates":           {[]Override{{Name: "o", State: Open, Gates: []string{"night"}, Until: later}}, "nodes=open budget=closed night=open/o"},
		"this node":             {[]Override{{Name: "o", State: Open, Nodes: []string{"a"}, Until: later}}, "nodes=open budget=open/o night=open/o"},
		"another node":          {[]Override{{Name: "o", State: Open, Nodes: []string{"b"}, Until: later}}, untouched},
		"not begun":             {[]Override{{Name: "o", State: Open, From: noon.Add(time.Second), Until: later}}, untouched},
		"just ended":            {[]Override{{Name: "o", State: Open, Until: noon}}, untouched},
		"open with no end":      {[]Override{{Name: "o", State: Open}}, untouched},
		"a freeze of one gate":  {[]Override{{Name: "o", State: Open, Until: later}, {Name: "f", State: Closed, Gates: []string{"nodes"}, Until: later}}, "nodes=closed/f budget=open/o night=open/o"},
		"a freeze of all gates": {[]Override{{Name: "f", State: Closed, Until: later}, {Name: "o", State: Open, Until: later}}, "freeze=closed/f nodes=open budget=open/o night=open/o"},
		"the longer freeze":     {[]Override{{Name: "f", State: Closed, Until: later}, {Name: "g", State: Closed, Until: later.Add(1)}}, "freeze=closed/g " + untouched},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			snapshot := heldWorld.snapshot(t, policy)
			snapshot.Overrides = c.overrides
			var got []string
			for _, r := range Decide(policy, snapshot, cordon("a"), noon).Gates {
				got = append(got, strings.TrimSuffix(fmt.Sprintf("%s=%s/%s", r.Name, r.State, r.Override), "/"))
			}
			NewWithT(t).Expect(strings.Join(got, " ")).To(Equal(c.want))
		})
	}
}

func TestMissingOrStaleDataIsUnknown(t *testing.T) {
	policy := oneGate(t, "nodesReady: {}")
	snapshot := heldWorld.snapshot(t, policy)
	cases := map[string]struct {
		policy   *Policy
		snapshot *Snapshot
		age      time.Duration
		state    State
		evidence string
	}{
		"at the limit":            {policy, snapshot, MaxAge, Open, "2 of 2 nodes healthy"},
		"past it":                 {policy, snapshot, MaxAge + time.Second, Unknown, "stale data, last read at 2026-06-10T12:00:00Z"},
		"from the future":         {policy, snapshot, -time.Hour, Unknown, "the data is dated 2026-06-10T12:00:00Z, in the future: a clock is wrong"},
		"shifted with the clock":  {policy, snapshot.Shifted(time.Hour), time.Hour, Open, "2 of 2 nodes healthy"},
		"no snapshot":             {policy, nil, 0, Unknown, "no data yet"},
		"read for other settings": {oneGate(t, "nodesReady: {nodes: gpu}"), snapshot, 0, Unknown, "no data yet"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			v := Decide(c.policy, c.snapshot, cordon("a"), noon.Add(c.age))
			expectResult(t, v.Gates[0], c.state, c.evidence)
			NewWithT(t).Expect([]any{v.State, v.Allowed, v.ExpectedWait}).To(Equal([]any{c.state, c.state == Open, false}))
		})
	}
}

func TestAPolicyThatWentThroughJSONDecidesTheSame(t *testing.T) {
	g, policy := NewWithT(t), mustParse(t, heldPolicy)
	data, err := json.Marshal(policy)
	g.Expect(err).NotTo(HaveOccurred())
	var published Policy
	g.Expect(json.Unmarshal(data, &published)).To(Succeed())
	snapshot := heldWorld.snapshot(t, policy)
	g.Expect(Decide(&published, snapshot, cordon("a"), noon)).To(Equal(Decide(policy, snapshot, cordon("a"), noon)))
}

func TestMessages(t *testing.T) {
	const reasons = "budget is closed: 1 node may be out, and b is cordoned. night is closed: outside daily 02:00-06:00 UTC; opens at 2026-06-11T02:00:00Z."
	freeze := Override{Name: "holidays", State: Closed, Until: at("2026-07-01T09:00:00Z"), Author: "bob", Reason: "all\naway\x1b[2J"}
	cases := map[string]struct {
		policy    string
		request   Request
		overrides []Override
		want      string
	}{
		"a refusal": {heldPolicy + "rules: {name: all}", cordon("a"), nil,
			"2 of 3 gates not open for a (rule all). " + reasons + ` To go ahead anyway: nodegate override a --gates budget,night --for 1h --reason "<why>"`},
		"a warning": {heldPolicy + "action: warn", cordon("a"), nil, "2 of 3 gates not open for a. " + reasons + " Allowed because the action is warn."},
		"a name that is not a node's": {heldPolicy, cordon("$(reboot)"), nil,
			"2 of 3 gates not open for $(reboot). " + reasons + ` To go ahead anyway: nodegate override NODE --gates budget,night --for 1h --reason "<why>"`},
		"a freeze": {heldPolicy + "rules: {name: r, gates: night}", cordon("a"), []Override{freeze},
			"2 of 2 gates not open for a (rule r). freeze is closed: frozen by bob (all away?[2J); opens at 2026-07-01T09:00:00Z. " +
				"night is closed: outside daily 02:00-06:00 UTC; opens at 2026-06-11T02:00:00Z. All open at 2026-07-02T02:00:00Z. " +
				"No override opens a freeze. To end it: kubectl delete gateoverride holidays"},
		"an override": {heldPolicy, cordon("a"), []Override{{Name: "cve", State: Open, Until: noon.Add(time.Hour)}}, "all gates are open for a, by override cve"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			policy := mustParse(t, c.policy)
			snapshot := heldWorld.snapshot(t, policy)
			snapshot.Overrides = c.overrides
			for _, now := range []time.Time{noon, noon.Add(time.Minute)} {
				NewWithT(t).Expect(Decide(policy, snapshot, c.request, now).Message).To(Equal(c.want))
			}
		})
	}
}

func TestTheLongestMessageIsBoundedAndNamesEveryGate(t *testing.T) {
	g, text := NewWithT(t), "gates:\n"
	for i := range maxGates {
		text += fmt.Sprintf("- {name: g%039d, custom: {check: c}}\n", i)
	}
	policy, snapshot := mustParse(t, text), &Snapshot{data: map[string]data{}}
	for i := range policy.Gates {
		put(snapshot, &policy.Gates[i], data{Error: strings.Repeat("é", 5000)})
	}
	message := Decide(policy, snapshot, cordon(strings.Repeat("n", 253)), noon).Message
	g.Expect(len(message)).To(BeNumerically("<", 5<<10))
	g.Expect(utf8.ValidString(message)).To(BeTrue())
	for _, name := range policy.GateNames() {
		g.Expect(message).To(ContainSubstring(name + " is unknown"))
	}
}

func TestASnapshotOfALaterFormatIsRefused(t *testing.T) {
	NewWithT(t).Expect(json.Unmarshal([]byte(`{"format": 2, "readings": []}`), &Snapshot{})).To(MatchError(ContainSubstring("use a newer one")))
}

func TestASnapshotOfChart01DecidesTheSame(t *testing.T) {
	g, policy := NewWithT(t), oneGate(t, "budget: {maxUnavailable: 2}")
	var snapshot Snapshot
	g.Expect(json.Unmarshal(fmt.Appendf(nil, `{"takenAt": "2026-06-10T12:00:00Z", "readings": {"g": {"spec": "%.8x", "at": "2026-06-10T12:00:00Z", "limit": 2,
		"obstacles": {"total": 1, "groups": [{"node": "cp1", "n": 1}]}, "controlPlanes": {"total": 1, "groups": [{"node": "cp1", "n": 1}]}}}}`,
		sha256.Sum256([]byte(`{"name":"g","budget":{"maxUnavailable":2}}`))), &snapshot)).To(Succeed())
	expectResult(t, Survey(policy, &snapshot, NodeOf(node("w")), noon)[0], Open, "1 other node out, 2 allowed")
	expectResult(t, Survey(policy, &snapshot, NodeOf(node("cp2", controlPlane)), noon)[0], Closed, "only one control-plane node may be out, and one on cp1")
}
