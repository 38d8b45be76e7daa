package gates

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

const (
	openPolicy = "gates: [{name: budget, budget: {maxUnavailable: 2}}]\n"
	planPods   = "system:serviceaccount:system-upgrade:plans"
)

var (
	aFreeze  = Override{Name: "f", State: Closed}
	anOpener = Override{Name: "o", State: Open, Until: noon.Add(time.Hour)}
)

func by(user string, operation Operation) Request {
	return Request{Operation: operation, User: user, Node: &Node{Name: "a"}}
}

func jobBy(user string) Request {
	request := by(user, OperationJob)
	request.Delegates = []string{planPods}
	return request
}

func runBy(name, author string) Request {
	request := by("nodegate", OperationReboot)
	request.Work, request.Author, request.Delegates = name, author, []string{"hooks"}
	return request
}

func TestWhatARequestClaims(t *testing.T) {
	dead := &Node{Name: "a", NotReady: true}
	alices := func(c Claim) []Claim {
		c.User, c.Operation, c.Since = "alice", OperationCordon, noon
		return []Claim{c}
	}
	for name, c := range map[string]struct {
		policy    string
		request   Request
		overrides []Override
		basis     Basis
		allowed   bool
		claims    []Claim
	}{
		"open gates clear it": {openPolicy + "rules: {name: r}", cordon("a"), nil, BasisGates, true, alices(Claim{Rule: "r", Cleared: true, Passed: []string{"budget"}})},
		"so does an override": {
			heldPolicy, cordon("a"), []Override{anOpener}, BasisGates, true, alices(Claim{Cleared: true, Passed: []string{"nodes"}, Overridden: []string{"budget", "night"}}),
		},
		"warn only fills the budget":           {heldPolicy + "action: warn", cordon("a"), nil, BasisGates, true, alices(Claim{Passed: []string{"nodes"}})},
		"so does allow":                        {heldPolicy + "rules: {name: r, action: allow}", cordon("a"), nil, BasisExempt, true, alices(Claim{Rule: "r"})},
		"a refusal claims nothing":             {heldPolicy, cordon("a"), nil, BasisGates, false, nil},
		"nor does a request with no target":    {openPolicy, Request{Operation: OperationJob}, nil, BasisGates, true, nil},
		"fencing is allowed, even in a freeze": {heldPolicy, Request{Operation: OperationCordon, Node: dead}, []Override{aFreeze}, BasisFencing, true, nil},
		"a Job on a dead node is not fencing":  {heldPolicy, Request{Operation: OperationJob, Node: dead}, nil, BasisGates, false, nil},
		"nor is a lock":                        {heldPolicy, Request{Operation: OperationLock, Node: dead}, nil, BasisGates, false, nil},
	} {
		t.Run(name, func(t *testing.T) {
			policy := mustParse(t, c.policy)
			snapshot := heldWorld.snapshot(t, policy)
			snapshot.Overrides = c.overrides
			v := Decide(policy, snapshot, c.request, noon)
			var claims []Claim
			if v.Slot != nil {
				claims = v.Slot.Claims
			}
			NewWithT(t).Expect([]any{v.Basis, v.Allowed, claims}).To(Equal([]any{c.basis, c.allowed, c.claims}))
		})
	}
}

// admit stores the claim of a request that must be allowed, and lets a cordon take effect.
func admit(t *testing.T, policy *Policy, snapshot *Snapshot, request Request) {
	t.Helper()
	v := Decide(policy, snapshot, request, noon)
	NewWithT(t).Expect(v.Slot).NotTo(BeNil(), v.Message)
	v.Slot.Claims[0].HoldsCordon = request.Operation == OperationCordon
	v.Slot.Claims = append(snapshot.Slots[request.Node.Name].Claims, v.Slot.Claims...)
	snapshot.Slots = map[string]Slot{request.Node.Name: *v.Slot}
}

func TestAnAdmissionBelongsToOneActor(t *testing.T) {
	const passes, judged, excluded = "passes", "is judged", "is kept off"
	alice, bob, kured := by("alice", OperationCordon), by("bob", OperationCordon), by("kured", OperationLock)
	nightly, weekly := jobBy("cron"), jobBy("cron")
	nightly.Work, weekly.Work = "nightly", "weekly"
	for name, c := range map[string]struct {
		before []Request
		then   Request
		want   string
	}{
		"her Job after her cordon":                 {[]Request{alice}, jobBy("alice"), passes},
		"her cordon after her Job":                 {[]Request{jobBy("alice")}, alice, passes},
		"the cordon of her Job's pod":              {[]Request{jobBy("alice")}, by(planPods, OperationCordon), passes},
		"a Job whose pods' account cordoned":       {[]Request{by(planPods, OperationCordon)}, jobBy("alice"), passes},
		"kured's cordon after its lock":            {[]Request{kured}, by("kured", OperationCordon), passes},
		"a hook's cordon":                          {[]Request{runBy("one", "")}, by("hooks", OperationCordon), passes},
		"kured's lock after a cordon that it left": {[]Request{by("kured", OperationCordon)}, kured, judged},
		"his check of her dead node":               {[]Request{alice}, Request{Operation: OperationCordon, User: "bob", Node: &Node{Name: "a", NotReady: true}}, excluded},
		"his cordon after her Job":                 {[]Request{jobBy("alice")}, bob, judged},
		"her run after her cordon":                 {[]Request{alice}, runBy("one", "alice"), judged},
		"her cordon under her run":                 {[]Request{runBy("one", "alice")}, alice, judged},
		"his run after her cordon":                 {[]Request{alice}, runBy("one", "bob"), excluded},
		"a schedule's run after her cordon":        {[]Request{alice}, runBy("one", ""), excluded},
		"his Job after her cordon":                 {[]Request{alice}, jobBy("bob"), excluded},
		"his Job after hers, with one account":     {[]Request{jobBy("alice")}, jobBy("bob"), excluded},
		"his Job after his cordon under hers":      {[]Request{jobBy("alice"), bob}, jobBy("bob"), excluded},
		"another CronJob":                          {[]Request{nightly}, weekly, excluded},
		"his check of her cordoned node":           {[]Request{alice}, bob, excluded},
		"kured after her cordon":                   {[]Request{alice}, kured, excluded},
		"kured under a run":                        {[]Request{runBy("one", "")}, kured, excluded},
		"a Job under a run":                        {[]Request{runBy("one", "")}, jobBy("bob"), excluded},
		"a cordon under a run":                     {[]Request{runBy("one", "")}, bob, excluded},
		"a run under kured":                        {[]Request{kured}, runBy("one", ""), excluded},
		"a run under another":                      {[]Request{runBy("one", "")}, runBy("two", ""), excluded},
	} {
		t.Run(name, func(t *testing.T) {
			policy := mustParse(t, "gates: [{name: budget, budget: {}}]")
			snapshot := world{nodes: nodes(node("a"))}.snapshot(t, policy)
			for _, request := range c.before {
				admit(t, policy, snapshot, request)
			}
			open := Decide(policy, snapshot, c.then, noon).Allowed
			snapshot.Overrides = []Override{aFreeze}
			frozen := Decide(policy, snapshot, c.then, noon).Allowed
			got := map[[2]bool]string{{true, true}: passes, {true, false}: judged, {false, false}: excluded}[[2]bool{open, frozen}]
			NewWithT(t).Expect(got).To(Equal(c.want))
		})
	}
}

func TestWorkThatWasOnlyLetThrough(t *testing.T) {
	g := NewWithT(t)
	policy := mustParse(t, heldPolicy+"rules: [{name: lax, match: {users: [alice, suc]}, action: warn}, {name: strict}]")
	for _, c := range []struct {
		first, then Request
		want        Basis
	}{
		{jobBy("suc"), by(planPods, OperationCordon), BasisAdmitted},
		{jobBy("suc"), jobBy("suc"), BasisGates},
		{cordon("a"), jobBy("alice"), BasisGates},
	} {
		snapshot := heldWorld.snapshot(t, policy)
		admit(t, policy, snapshot, c.first)
		g.Expect(Decide(policy, snapshot, c.then, noon).Basis).To(Equal(c.want), "%v", c.then)
	}
}

func TestOnlyALaterOverrideOfTheNodeHandsItOver(t *testing.T) {
	named := func(gates ...string) []Override {
		o := anOpener
		o.Nodes, o.Gates = []string{"a"}, gates
		return []Override{o}
	}
	for name, c := range map[string]struct {
		policy        string
		before, after []Override
		allowed       bool
	}{
		"of the node":                 {openPolicy, nil, named(), true},
		"of its claim":                {openPolicy, nil, named("claim"), true},
		"of another gate":             {openPolicy, nil, named("budget"), false},
		"of every node":               {openPolicy, nil, []Override{anOpener}, false},
		"made for the cordon itself":  {openPolicy, named(), named(), false},
		"none, under a rule to allow": {openPolicy + "rules: {name: r, action: allow}", nil, nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			g, policy := NewWithT(t), mustParse(t, c.policy)
			snapshot := heldWorld.snapshot(t, policy)
			snapshot.Overrides = c.before
			admit(t, policy, snapshot, cordon("a"))
			snapshot.Overrides = c.after
			v := Decide(policy, snapshot, runBy("one", ""), noon)
			g.Expect(v.Allowed).To(Equal(c.allowed), v.Message)
			if !c.allowed {
				g.Expect(v.Message).To(And(ContainSubstring("alice has cordoned a, since 2026-06-10T12:00:00Z"), ContainSubstring("override a --gates claim ")))
			}
		})
	}
}

func TestThoseWhoGoDownAnywayAreHeldOnlyByARuleThatNamesThem(t *testing.T) {
	const account, everyone = "system:serviceaccount:kube-system:", `rules: {name: r, match: {users: "system:*"}}`
	for _, c := range []struct {
		user, rules string
		allowed     bool
	}{
		{"system:node:a", everyone, true},
		{"system:node:b", everyone, false},
		{account + "karpenter", "", true},
		{account + "prod-aws-cluster-autoscaler", everyone, true},
		{account + "aws-node-termination-handler", everyone, true},
		{account + "karpenter", `rules: {name: r, match: {users: "*:karpenter"}}`, false},
		{"system:serviceaccount:karpenter:kured", "", false},
		{"karpenter", "", false},
	} {
		policy := mustParse(t, heldPolicy+c.rules)
		v := Decide(policy, heldWorld.snapshot(t, policy), by(c.user, OperationCordon), noon)
		NewWithT(t).Expect([]bool{v.Allowed, v.Slot != nil}).To(HaveEach(c.allowed), "%s under %s", c.user, c.rules)
	}
}

func TestATaintForRemovalFillsTheBudget(t *testing.T) {
	taint := func(key string, effect corev1.TaintEffect) world {
		return world{nodes: nodes(node("a"), node("b", func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: key, Effect: effect}} }))}
	}
	runGateCases(t, map[string]gateCase{
		"Karpenter's": {"budget: {}", taint("karpenter.sh/disrupted", corev1.TaintEffectNoSchedule), "a", Closed, "1 node may be out, and b is tainted for a drain"},
		"a soft one":  {"budget: {}", taint("karpenter.sh/disrupted", corev1.TaintEffectPreferNoSchedule), "a", Open, "0 other nodes out, 1 allowed"},
		"another":     {"budget: {}", taint("gpu", corev1.TaintEffectNoSchedule), "a", Open, "0 other nodes out, 1 allowed"},
	})
}

func TestATargetThatDoesNotExistIsUnknown(t *testing.T) {
	for _, rules := range []string{"", "rules: {name: gpus, match: {nodes: gpu}}", `rules: [{name: lax, match: {nodes: "!gpu"}, action: allow}, {name: rest}]`} {
		policy := mustParse(t, openPolicy+rules)
		snapshot := heldWorld.snapshot(t, policy)
		snapshot.Overrides = []Override{anOpener}
		v := Decide(policy, snapshot, Request{Operation: OperationJob, Node: &Node{Name: "A", Missing: true}}, noon)
		NewWithT(t).Expect(v).To(And(HaveField("State", Unknown), HaveField("Allowed", false), HaveField("Message", ContainSubstring(`there is no node "A"`))), rules)
	}
}
