package slots

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/kuredlock"
	"github.com/nodegate/nodegate/test/diagram"
)

const drainTaint, ours = "example.com/drain", "system:serviceaccount:nodegate:nodegate"

// scene plays requests and watch events about one node, on a clock of its own.
type scene struct {
	evaluator
	t          *testing.T
	ledger     ledger
	node       *corev1.Node
	wrote      bool
	lockExpiry time.Time
}

func readyNode(name string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), ResourceVersion: "1"},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
}

func watching(since time.Time) *observations {
	observed := newObservations([]string{drainTaint}, since)
	observed.observesRuns.Store(true)
	observed.watching.Store(true)
	return observed
}

func newScene(t *testing.T) *scene {
	now := time.Date(2027, 1, 4, 3, 0, 0, 0, time.UTC)
	s := &scene{t: t, ledger: ledger{}.clone(), node: readyNode("n1"), evaluator: evaluator{
		policy: mustParse(t, "gates: []"), observed: watching(now), runUser: ours, now: now,
	}}
	s.observed.node(nil, s.node, s.now)
	return s
}

type step func(*scene)

func (s *scene) ask(who Holder) gates.Verdict { return s.askAs("alice", who) }

func (s *scene) askAs(user string, who Holder) gates.Verdict {
	request := gates.Request{Operation: gates.Operation(who.key.Kind), User: user, Node: gates.NodeOf(s.node)}
	switch who.key.Kind {
	case runKind:
		request = RunRequest(gates.OperationReboot, who.key.ID, s.node, "nodegate", "nodegate")
		request.Author = "alice"
	case programKind:
		request.Operation, request.Work, who.until = gates.OperationReboot, who.key.ID, s.now.Add(programClaimLife)
	default:
		who.until = s.lockExpiry
	}
	verdict, record := s.decide(s.ledger, request, who)
	if s.wrote = record != nil; s.wrote {
		record(s.ledger)
	}
	return verdict
}

func cordonHolder(version string) Holder    { return Holder{key: holderKey{cordonKind, version}} }
func lockHolder(lock kuredlock.Lock) Holder { return Lock(lock.Node, lock.Created, time.Time{}) }

func (s *scene) liveSlots() map[string]gates.Slot { return s.snapshotFor(s.ledger, nil).Slots }

func change(edit func(*corev1.Node)) step {
	return func(s *scene) {
		old := s.node
		s.node = old.DeepCopy()
		version, _ := strconv.Atoi(old.ResourceVersion)
		s.node.ResourceVersion = strconv.Itoa(version + 1)
		edit(s.node)
		s.observed.node(old, s.node, s.now)
	}
}

func tainted(effect corev1.TaintEffect) step {
	return change(func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: drainTaint, Effect: effect}} })
}

func job(conditions ...batchv1.JobCondition) *batchv1.Job {
	return &batchv1.Job{ObjectMeta: metav1.ObjectMeta{UID: "job"}, Status: batchv1.JobStatus{Conditions: conditions}}
}

func after(d time.Duration) step {
	return func(s *scene) { s.now = s.now.Add(d); s.observed.forget(s.now) }
}

func askCordon(s *scene)   { s.ask(cordonHolder(s.node.ResourceVersion)) }
func askJob(s *scene)      { s.ask(Job("job")) }
func askRun(s *scene)      { s.ask(Run("run")) }
func askTake(s *scene)     { s.ask(NodeRequest("disk")) }
func takeAppears(s *scene) { s.observed.holder(NodeRequest("disk").key, true, s.now) }
func jobAppears(s *scene)  { s.observed.job(nil, job(), s.now) }
func jobDeleted(s *scene)  { s.observed.job(job(), nil, s.now) }
func runAppears(s *scene)  { s.observed.holder(Run("run").key, true, s.now) }
func runDeleted(s *scene)  { s.observed.holder(Run("run").key, false, s.now) }
func released(s *scene)    { s.ledger.endClaim("n1", Run("run").key) }
func nodeDeleted(s *scene) { s.observed.node(s.node, nil, s.now) }
func thaw(s *scene)        { s.snapshot.Overrides = nil }
func freeze(s *scene)      { s.snapshot.Overrides = []gates.Override{{Name: "f", State: gates.Closed}} }
func warnOnly(s *scene)    { s.policy = mustParse(s.t, "{action: warn, gates: []}") }

var lock, expiredLock = kuredlock.Lock{Node: "n1"}, kuredlock.Lock{Node: "n1", Created: time.Unix(1, 0)}

var program = Holder{key: holderKey{programKind, "rebooter"}}

func acquire(s *scene) { s.ask(program) }

func askLock(s *scene)      { s.ask(lockHolder(lock)) }
func lockAppears(s *scene)  { s.observed.locks(nil, []kuredlock.Lock{lock}, s.now) }
func lockReleased(s *scene) { s.observed.locks([]kuredlock.Lock{lock}, nil, s.now) }
func lockHasTTL(s *scene)   { s.lockExpiry = s.now.Add(time.Hour) }

func firstOfTwoLocksReleased(s *scene) {
	s.observed.locks([]kuredlock.Lock{expiredLock, lock}, []kuredlock.Lock{lock}, s.now)
}

func jobPaused(s *scene) {
	paused := job()
	paused.Spec.Parallelism = new(int32(0))
	s.observed.job(nil, paused, s.now)
}

func jobFails(s *scene) {
	s.observed.job(job(), job(batchv1.JobCondition{Type: batchv1.JobFailed, Status: corev1.ConditionTrue}), s.now)
}

func restart(s *scene) {
	s.now = s.now.Add(time.Second)
	s.observed = watching(s.now)
	s.observed.node(nil, s.node, s.now)
}

var (
	cordoned   = change(func(n *corev1.Node) { n.Spec.Unschedulable = true })
	uncordoned = change(func(n *corev1.Node) { n.Spec.Unschedulable = false })
	heartbeat  = change(func(*corev1.Node) {})
	replaced   = change(func(n *corev1.Node) { n.UID, n.Spec = "another", corev1.NodeSpec{} })
	notReady   = change(func(n *corev1.Node) { n.Status.Conditions = nil })
	week       = after(7 * 24 * time.Hour)
)

func play(t *testing.T, steps []step) *scene {
	s := newScene(t)
	for _, step := range steps {
		step(s)
	}
	return s
}

func TestLifeOfASlot(t *testing.T) {
	for name, tc := range map[string]struct {
		steps []step
		lasts bool
	}{
		"unused, within a minute":                  {[]step{askCordon, heartbeat, after(59 * time.Second)}, true},
		"unused, after a minute":                   {[]step{askCordon, after(time.Minute)}, false},
		"unused, asked for again and again":        {[]step{askCordon, after(30 * time.Second), askCordon, after(30 * time.Second)}, false},
		"unused, dated by a clock far ahead":       {[]step{week, askCordon, after(-time.Hour)}, false},
		"cordoned for a week":                      {[]step{askCordon, cordoned, week}, true},
		"cordoned, across a restart":               {[]step{askCordon, cordoned, week, restart}, true},
		"uncordoned at once":                       {[]step{askCordon, cordoned, uncordoned}, false},
		"admitted anew just after that":            {[]step{askCordon, cordoned, uncordoned, askCordon}, true},
		"drain-tainted":                            {[]step{askCordon, tainted(corev1.TaintEffectNoSchedule), week}, true},
		"softly tainted":                           {[]step{askCordon, tainted(corev1.TaintEffectPreferNoSchedule), week}, false},
		"Job that was never stored":                {[]step{askJob, after(time.Minute)}, false},
		"Job unfinished":                           {[]step{askJob, jobAppears, week}, true},
		"Job failed at once":                       {[]step{askJob, jobAppears, jobFails}, false},
		"Job deleted at once":                      {[]step{askJob, jobAppears, jobDeleted}, false},
		"Job failed, node still cordoned":          {[]step{askJob, jobAppears, askCordon, cordoned, jobFails, week}, true},
		"uncordoned, Job unfinished":               {[]step{askCordon, cordoned, askJob, jobAppears, uncordoned, week}, true},
		"Job over, cordon on its way":              {[]step{askJob, jobAppears, week, askCordon, jobFails}, true},
		"Job whose start was never stored":         {[]step{jobPaused, askJob, week}, false},
		"lock held, with a delay before the drain": {[]step{askLock, lockAppears, week}, true},
		"lock that was never stored":               {[]step{askLock, after(time.Minute)}, false},
		"lock released":                            {[]step{askLock, lockAppears, lockReleased}, false},
		"lock released, with an entry left over":   {[]step{askLock, lockAppears, firstOfTwoLocksReleased}, false},
		"the same lock again, on its way":          {[]step{askLock, lockAppears, lockReleased, after(time.Second), askLock}, true},
		"lock expired":                             {[]step{lockHasTTL, askLock, lockAppears, week}, false},
		"lock expired, node still cordoned":        {[]step{lockHasTTL, askLock, lockAppears, askCordon, cordoned, week}, true},
		"run on the node":                          {[]step{runAppears, askRun, cordoned, uncordoned, week}, true},
		"run released":                             {[]step{runAppears, askRun, released}, false},
		"run released, node still cordoned":        {[]step{runAppears, askRun, cordoned, released}, true},
		"run deleted":                              {[]step{runAppears, askRun, runDeleted}, false},
		"node drained and deleted":                 {[]step{askCordon, cordoned, nodeDeleted}, false},
		"node replaced by a namesake":              {[]step{askCordon, cordoned, replaced}, false},
		"node lost under a run":                    {[]step{runAppears, askRun, cordoned, nodeDeleted, week, restart, runAppears}, true},
		"lost, and its namesake used by another":   {[]step{runAppears, askRun, replaced, askCordon, cordoned, uncordoned, week}, true},
		"lost and released":                        {[]step{runAppears, askRun, cordoned, nodeDeleted, released}, false},
		"a program's, within an hour":              {[]step{acquire, after(59 * time.Minute), restart}, true},
		"a program's, renewed":                     {[]step{acquire, after(59 * time.Minute), acquire, after(59 * time.Minute)}, true},
		"a program's that died":                    {[]step{acquire, after(61 * time.Minute)}, false},
		"a program's that died, node cordoned":     {[]step{acquire, cordoned, week}, true},
		"a program's, dated by a clock far ahead":  {[]step{week, acquire, after(-2 * time.Hour)}, false},
		"a program's, released":                    {[]step{acquire, func(s *scene) { s.ledger.endClaim("n1", program.key) }}, false},
		"a Job that the reader cannot see":         {[]step{askJob, func(s *scene) { s.observed.watching.Store(false) }, week}, true},
		"dead node fenced":                         {[]step{notReady, askCordon, cordoned}, false},
		"refused":                                  {[]step{freeze, askCordon}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := play(t, tc.steps)
			if _, lasts := s.liveSlots()["n1"]; lasts != tc.lasts {
				t.Errorf("the slot lasts: %v, want %v", lasts, tc.lasts)
			}
			if s.ledger.sweep(s.observed, s.now); (len(s.ledger.Slots) == 1) != tc.lasts {
				t.Errorf("a sweep left %v", s.ledger.Slots)
			}
		})
	}
}

func TestLifeOfARefusal(t *testing.T) {
	for name, tc := range map[string]struct {
		steps  []step
		stands bool
	}{
		"within a day, across a restart":    {[]step{heartbeat, after(23 * time.Hour), restart}, true},
		"after a day":                       {[]step{after(24 * time.Hour)}, false},
		"renewed by a later one":            {[]step{after(23 * time.Hour), askCordon, after(23 * time.Hour)}, true},
		"the gates merely opened":           {[]step{thaw}, true},
		"admitted by a cordon":              {[]step{thaw, askCordon}, false},
		"admitted by a Job":                 {[]step{thaw, askJob}, false},
		"somebody else's Job admitted":      {[]step{thaw, func(s *scene) { s.askAs("carol", Job("job")) }}, true},
		"cordoned and uncordoned by others": {[]step{cordoned, uncordoned}, false},
		"refused again after that":          {[]step{cordoned, uncordoned, askCordon}, true},
		"node deleted":                      {[]step{nodeDeleted}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := play(t, append([]step{freeze, askCordon}, tc.steps...))
			s.ledger.sweep(s.observed, s.now)
			if _, stands := s.ledger.refusalOf("n1", "alice", s.observed, s.now); stands != tc.stands || len(s.ledger.Refusals) > 0 != tc.stands {
				t.Errorf("the refusal stands: %v, want %v; stored: %v", stands, tc.stands, s.ledger.Refusals)
			}
			if _, stands := s.ledger.refusalOf("n1", "bob", s.observed, s.now); stands {
				t.Error("it holds another user too")
			}
		})
	}
}

func TestWhoIsJudgedAgain(t *testing.T) {
	for name, tc := range map[string]struct {
		steps []step
		want  gates.Basis
	}{
		"admitted with open gates":              {[]step{askJob, jobAppears, freeze, week}, gates.BasisAdmitted},
		"let through with a warning":            {[]step{warnOnly, freeze, askCordon}, gates.BasisGates},
		"slot ended but not yet swept":          {[]step{askJob, jobAppears, jobFails}, gates.BasisGates},
		"after a program's own policy":          {[]step{acquire}, gates.BasisGates},
		"cordon on its way":                     {[]step{askCordon, restart}, gates.BasisAdmitted},
		"cordoned again after her own uncordon": {[]step{askCordon, cordoned, uncordoned}, gates.BasisGates},
		"Job on its way":                        {[]step{askJob, heartbeat}, gates.BasisAdmitted},
		"Job running across a restart":          {[]step{askJob, restart, jobAppears}, gates.BasisAdmitted},
		"uncordoned before a restart":           {[]step{askCordon, cordoned, uncordoned, restart}, gates.BasisGates},
		"Job deleted before a restart":          {[]step{askJob, jobAppears, jobDeleted, restart}, gates.BasisGates},
		"namesake that no watch showed":         {[]step{askJob, func(s *scene) { s.node = readyNode("n1"); s.node.UID = "new" }}, gates.BasisGates},
	} {
		t.Run(name, func(t *testing.T) {
			if got := play(t, tc.steps).ask(cordonHolder("1")).Basis; got != tc.want {
				t.Errorf("basis %s, want %s", got, tc.want)
			}
		})
	}
}

func TestRetriesThatNeverTakeEffectDoNotKeepANodeAdmitted(t *testing.T) {
	for name, attempt := range map[string]func(int) Holder{
		"cordon": func(i int) Holder { return cordonHolder(strconv.Itoa(i + 2)) },
		"Job":    func(i int) Holder { return Job(types.UID(strconv.Itoa(i))) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			for i, want := range []bool{true, true, false, false} {
				if got := s.ask(attempt(i)).Allowed; got != want {
					t.Errorf("attempt %d allowed: %v, want %v", i, got, want)
				}
				freeze(s)
				after(40 * time.Second)(s)
			}
			if live := s.liveSlots(); len(live) > 0 {
				t.Errorf("the slot lasts: %v", live)
			}
		})
	}
}

func TestRepeatedRequestsStoreNothing(t *testing.T) {
	for name, steps := range map[string][]step{
		"cordon":  {askCordon, after(time.Second), askCordon},
		"run":     {runAppears, askRun, cordoned, week, askRun},
		"refusal": {freeze, askCordon, heartbeat, after(time.Minute), askCordon},
	} {
		if play(t, steps).wrote {
			t.Errorf("a repeated %s was stored", name)
		}
	}
}

func TestRefusalsOfANodeAreBounded(t *testing.T) {
	l := ledger{}.clone()
	for i := range 100 {
		l.Refusals.add(strconv.Itoa(i), readyNode("n1"), time.Time{})
	}
	if kept := l.Refusals["n1"]; len(kept) != maxAnswersPerNode || kept[len(kept)-1].User != "99" {
		t.Errorf("kept %v", kept)
	}
}

func TestARunWaitsForAnothersNode(t *testing.T) {
	by := func(user string, who Holder) step { return func(s *scene) { s.askAs(user, who) } }
	byEarlierRun := change(func(n *corev1.Node) {
		n.Spec.Unschedulable, n.Annotations = true, map[string]string{"nodegate.dev/cordoned-by": "clusterupgrade/earlier"}
	})
	bobs := by("bob", cordonHolder("1"))
	for name, tc := range map[string]struct {
		steps   []step
		allowed bool
	}{
		"a cordon":                             {[]step{bobs, cordoned, week, restart}, false},
		"a cordon on its way":                  {[]step{bobs}, false},
		"a cordon, only warned":                {[]step{warnOnly, freeze, bobs, cordoned, thaw}, false},
		"a cordon that the webhook never saw":  {[]step{cordoned}, false},
		"a Job":                                {[]step{by("bob", Job("job")), jobAppears}, false},
		"a lock":                               {[]step{by("kured", lockHolder(lock)), lockAppears}, false},
		"a cordon that has been lifted":        {[]step{bobs, cordoned, uncordoned}, true},
		"its author's cordon":                  {[]step{askCordon, cordoned, week, restart}, true},
		"an unseen cordon after its author's":  {[]step{askCordon, cordoned, uncordoned, cordoned}, false},
		"a cordon beside its author's attempt": {[]step{askCordon, bobs, cordoned}, false},
		"an earlier run's cordon":              {[]step{byEarlierRun}, true},
	} {
		t.Run(name, func(t *testing.T) {
			if verdict := play(t, tc.steps).ask(Run("run")); verdict.Allowed != tc.allowed {
				t.Errorf("allowed is %t: %s", verdict.Allowed, verdict.Message)
			}
		})
	}
}

func TestSlotsOfChart01OpenWhole(t *testing.T) {
	const head = `{"slots":{"n1":{"cleared":true,"labels":{"rack":"r1"},"nodeUID":"n1","since":"2027-01-01T00:00:00Z","user":"bob"`
	for name, tc := range map[string]struct {
		claims string
		steps  []step
		holder Holder
	}{
		"a cordon in effect": {"", []step{cordoned, restart}, Job("next")},
		"a cordon's claim":   {`,"claims":[{"kind":"cordon","id":"1","at":"2027-01-01T00:00:00Z"}]`, []step{cordoned, restart}, Job("next")},
		"a Job":              {`,"claims":[{"kind":"job","id":"job","at":"2027-01-01T00:00:00Z"}]`, []step{jobAppears}, cordonHolder("1")},
		"a run":              {`,"claims":[{"kind":"run","id":"run","at":"2027-01-01T00:00:00Z"}]`, []step{runAppears}, Run("run")},
	} {
		t.Run(name, func(t *testing.T) {
			s := play(t, tc.steps)
			if err := json.Unmarshal([]byte(head+tc.claims+"}}}"), &s.ledger); err != nil {
				t.Fatal(err)
			}
			s.ledger.sweep(s.observed, s.now)
			if rack := s.liveSlots()["n1"].Labels["rack"]; rack != "r1" {
				t.Errorf("the slot's rack is %q", rack)
			}
			if verdict := s.askAs("kured", lockHolder(lock)); verdict.Allowed {
				t.Errorf("another actor passes: %s", verdict.Message)
			}
			freeze(s)
			if verdict := s.askAs("bob", tc.holder); verdict.Basis != gates.BasisAdmitted {
				t.Errorf("its holder is judged again: %s", verdict.Message)
			}
		})
	}
}

func TestACordonThatTheWebhookNeverSaw(t *testing.T) {
	at := metav1.Date(2027, 1, 4, 2, 0, 0, 0, time.UTC)
	dated := change(func(n *corev1.Node) {
		n.Spec = corev1.NodeSpec{Unschedulable: true, Taints: []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, TimeAdded: &at}}}
	})
	override := func(age time.Duration) step {
		return func(s *scene) {
			s.snapshot.Overrides = []gates.Override{{Name: "o", State: gates.Open, Nodes: []string{"n1"}, Created: at.Add(age), Until: s.now.Add(time.Hour)}}
		}
	}
	removal := change(func(n *corev1.Node) {
		n.Spec.Taints = []corev1.Taint{{Key: "ToBeDeletedByClusterAutoscaler", Effect: corev1.TaintEffectNoSchedule}}
	})
	for name, tc := range map[string]struct {
		steps   []step
		request Holder
		allowed bool
	}{
		"is handed over by a later override":  {[]step{dated, override(time.Minute)}, lockHolder(lock), true},
		"but not by an earlier one":           {[]step{dated, override(-time.Minute)}, lockHolder(lock), false},
		"an autoscaler's taint holds a lock":  {[]step{removal}, lockHolder(lock), false},
		"but not the drain that it asked for": {[]step{removal}, cordonHolder("2"), true},
	} {
		if verdict := play(t, tc.steps).ask(tc.request); verdict.Allowed != tc.allowed {
			t.Errorf("%s: %s", name, verdict.Message)
		}
	}
}

func mustParse(t *testing.T, text string) *gates.Policy {
	t.Helper()
	policy, err := gates.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestAProgramKeepsOffAnothersNodeAndReturnsToItsOwn(t *testing.T) {
	cordonedBy := func(owner string) step {
		return change(func(n *corev1.Node) {
			n.Spec.Unschedulable, n.Annotations = true, map[string]string{kube.CordonOwnerAnnotation: owner}
		})
	}
	for name, tc := range map[string]struct {
		steps   []step
		allowed bool
	}{
		"its own cordon, long after its claim": {[]step{acquire, cordonedBy("rebooter"), week}, true},
		"another program's cordon":             {[]step{cordonedBy("other")}, false},
		"another's Job":                        {[]step{func(s *scene) { s.askAs("bob", Job("job")) }}, false},
	} {
		if verdict := play(t, tc.steps).ask(program); verdict.Allowed != tc.allowed {
			t.Errorf("%s: %s", name, verdict.Message)
		}
	}
	if verdict := play(t, []step{acquire}).askAs("bob", cordonHolder("1")); verdict.Allowed {
		t.Errorf("a stranger cordons the program's node: %s", verdict.Message)
	}
}

func TestEveryTransitionOfAClaim(t *testing.T) {
	made := sets.New[diagram.Edge]()
	for want, steps := range map[string][]step{
		"Pending InEffect Ended":                   {askCordon, cordoned, uncordoned},
		"Pending Ended":                            {askJob, after(time.Minute)},
		"Pending Unconfirmed Ended":                {askCordon, heartbeat, after(time.Minute)},
		"Pending Unconfirmed InEffect Ended":       {askJob, restart, jobAppears, jobFails},
		"Pending Unconfirmed InEffect Unconfirmed": {askTake, takeAppears, cordoned, uncordoned},
		"Unconfirmed Ended":                        {acquire, after(61 * time.Minute)},
	} {
		s, states := newScene(t), []string{}
		for i, step := range steps {
			step(s)
			states = append(states, string(s.observed.stateOf(&s.ledger.Slots["n1"].Claims[0], s.observed.nodes["n1"], s.now)))
			if i > 0 {
				made.Insert(diagram.Edge{From: states[i-1], To: states[i]})
			}
		}
		NewWithT(t).Expect(strings.Join(states, " ")).To(Equal(want))
	}
	NewWithT(t).Expect(diagram.Unlabelled(t, "A slot")).To(ConsistOf(made.UnsortedList()))
}

func TestAnAdmittedCordonIsNoPassForAProgram(t *testing.T) {
	if verdict := play(t, []step{askCordon, cordoned, week, freeze}).ask(program); verdict.Allowed {
		t.Errorf("its own gates were not asked: %s", verdict.Message)
	}
	renewed := play(t, []step{acquire, askCordon, cordoned, after(time.Minute), acquire})
	if verdict := renewed.ask(Holder{key: holderKey{programKind, "another"}}); verdict.Allowed {
		t.Errorf("a second program of the same user got the node: %s", verdict.Message)
	}
}
