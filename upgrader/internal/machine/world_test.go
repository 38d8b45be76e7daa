package machine

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/release"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/test/diagram"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
)

const (
	oldVersion = "v1.32.9"
	hook       = `template: {}`
)

// world is a cluster in memory. It plays the controller and the actions, and fails the test if the machine asks for anything unsafe.
type world struct {
	t *testing.T
	// run is as stored.
	run   *v1alpha1.ClusterUpgrade
	nodes map[string]*corev1.Node
	now   time.Time
	slots sets.Set[string]
	// jobs tells of each Job that was created whether it has ended.
	jobs    map[string]bool
	reboots map[string]int

	frozen, queued bool
	policy         *gates.Policy
	offline        *gates.Offline
	// intercept may answer an action in the world's stead. Dies, if true, ends the pass as a kill would.
	intercept func(*Action) (Report, bool)
	dies      func() bool

	writes int
	moves  []Move
	phases sets.Set[diagram.Edge]
	// steps lists each place at which an action was asked, once.
	steps []string
}

// newWorld takes a spec as YAML. Nodes whose names begin with cp are the control plane.
func newWorld(t *testing.T, spec string, names ...string) *world {
	t.Helper()
	w := &world{
		t: t, run: &v1alpha1.ClusterUpgrade{ObjectMeta: metav1.ObjectMeta{Name: "run"}}, nodes: map[string]*corev1.Node{}, now: noon,
		slots: sets.New[string](), jobs: map[string]bool{}, reboots: map[string]int{}, phases: sets.New[diagram.Edge](),
	}
	NewWithT(t).Expect(yaml.UnmarshalStrict([]byte(spec), &w.run.Spec)).To(Succeed())
	for _, name := range names {
		w.add(name, oldVersion)
	}
	return w
}

func (w *world) add(name, version string) {
	node := readyNodes(name)[0]
	node.UID, node.CreationTimestamp, node.Labels = types.UID(name+w.now.String()), metav1.NewTime(w.now), map[string]string{"name": name}
	if strings.HasPrefix(name, "cp") {
		node.Labels["node-role.kubernetes.io/control-plane"] = ""
	}
	node.Status.NodeInfo.KubeletVersion = version
	w.nodes[name] = node
}

// edit leaves earlier versions of the node as they were.
func (w *world) edit(name string, change func(*corev1.Node)) {
	if w.nodes[name] != nil {
		w.nodes[name] = w.nodes[name].DeepCopy()
		change(w.nodes[name])
	}
}

func (w *world) setReady(name string, status corev1.ConditionStatus) {
	w.edit(name, func(node *corev1.Node) { node.Status.Conditions[0].Status = status })
}

func (w *world) setCordon(name string, cordoned bool) {
	w.edit(name, func(node *corev1.Node) { node.Spec.Unschedulable = cordoned })
}

func (w *world) usePolicy(text string) {
	var err error
	w.policy, err = gates.Parse([]byte(text))
	NewWithT(w.t).Expect(err).NotTo(HaveOccurred())
	w.offline, err = gates.NewOffline(w.policy)
	NewWithT(w.t).Expect(err).NotTo(HaveOccurred())
}

func (w *world) objects() cluster.Objects {
	objects := cluster.Objects{Gates: func(*gates.Node) (*gates.Policy, *gates.Snapshot, error) {
		if w.frozen {
			return &gates.Policy{}, &gates.Snapshot{Overrides: []gates.Override{{Name: "freeze", State: gates.Closed}}}, nil
		}
		if w.offline != nil {
			return w.policy, w.offline.Snapshot(&gates.Given{Nodes: slices.Collect(maps.Values(w.nodes))}, w.now), nil
		}
		return &gates.Policy{}, &gates.Snapshot{}, nil
	}}
	for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
		objects.Nodes = append(objects.Nodes, w.nodes[name])
	}
	return objects
}

// pass makes passes for as long as each only begins a step.
func (w *world) pass() {
	for range 100 {
		if attempts := w.run.Status.Attempts; w.onePass() != AtOnce || w.run.Status.Attempts == attempts {
			return
		}
	}
	w.t.Fatalf("the steps do not end: %v", w.steps)
}

// onePass is the controller's loop. It then lets the time pass that the machine asked for.
func (w *world) onePass() (wake time.Duration) {
	run, seen := w.run.DeepCopy(), Observations{Objects: w.objects()}
	for range 1000 {
		decision := Next(run, seen, w.now)
		run.Status, w.moves = decision.Status, append(w.moves, decision.Moves...)
		var report Report
		for _, action := range decision.Actions {
			if w.dies != nil && w.dies() {
				return 0
			}
			if action.Kind == Store {
				w.store(&run.Status)
			} else if report = w.answer(&action); report.Err != nil && action.Kind.EndsPassOnError() {
				return 0
			}
		}
		if decision.Wake > 0 {
			w.now = w.now.Add(max(decision.Wake, time.Second))
			return decision.Wake
		}
		seen = decision.Observed(report)
	}
	w.t.Fatalf("the pass does not end: %v", w.steps)
	return 0
}

func (w *world) store(status *v1alpha1.ClusterUpgradeStatus) {
	if from := w.run.Status.Phase; from != status.Phase && from != "" {
		w.phases.Insert(diagram.Edge{From: string(from), To: string(status.Phase)})
	}
	if !reflect.DeepEqual(&w.run.Status, status) {
		w.writes++
	}
	w.run.Status = *status.DeepCopy()
}

// until makes passes up to a condition, which must come.
func (w *world) until(holds func() bool) {
	w.t.Helper()
	for passes := 0; !holds(); passes++ {
		if passes == 2000 || w.run.Status.Phase.Ended() {
			w.t.Fatalf("the run rests at %s: %s\n%v", w.run.Status.Phase, w.run.Status.Message, w.steps)
		}
		w.onePass()
	}
}

func (w *world) untilPhase(phase v1alpha1.Phase) {
	w.t.Helper()
	w.until(func() bool { return w.run.Status.Phase == phase })
}

func (w *world) answer(action *Action) Report {
	if !action.Kind.EndsPassOnError() {
		w.checkStored(action)
	}
	if w.intercept != nil {
		if report, answered := w.intercept(action); answered {
			return report
		}
	}
	if action.Node != nil && action.Kind != CheckNode {
		return w.workOnNode(action)
	}
	report := Report{Outcome: Done, Live: maps.Clone(w.nodes)}
	switch action.Kind {
	case CheckQueue, TakePlaceInQueue:
		if w.queued {
			report.Outcome = Held(v1alpha1.ReasonQueued, "another run goes first")
		}
	case CheckNode:
		if live := w.nodes[action.Node.Name]; !slices.Contains([]Kind{Verify, VerifyPutBack}, action.Repair) || !cluster.IsSame(live, action.Node) || !kube.NodeReady(live) {
			report.Outcome = Busy("read")
		}
	case CheckCluster, ResolveCatchUp:
		report.From = oldVersion
		for _, hop := range append(slices.Clone(w.run.Spec.Via), w.run.Spec.Version) {
			if hop != "" {
				report.Hops = append(report.Hops, string(hop))
			}
		}
	case ReadEverything:
		report.Nodes = w.objects().Nodes
	case RunHook:
		return w.runJob(action, func() {})
	}
	return report
}

// checkStored holds the machine to storing each place before the step there changes anything.
func (w *world) checkStored(action *Action) {
	stored, place := cmp.Or(w.run.Status.Undo, &w.run.Status.Step), action.Step.Name
	if action.Node != nil {
		i := slices.Index(runstate.Names(w.run.Status.Active), action.Node.Name)
		stored, place = &w.run.Status.Active[i].Step, action.Node.Name+":"+place
	}
	onlyLooks := slices.Contains([]Kind{Verify, SmokeTest, AwaitWorkloads}, action.Kind)
	if !onlyLooks && (stored.Name != action.Step.Name || stored.Attempt != action.Step.Attempt) {
		w.t.Fatalf("%s acts at %+v, while the status has %+v", action.Kind, action.Step, stored)
	}
	if len(w.steps) == 0 || w.steps[len(w.steps)-1] != place {
		w.steps = append(w.steps, place)
	}
}

func (w *world) workOnNode(action *Action) Report {
	node, name, out := action.Node, action.Node.Name, Done
	healthy := action.Live != nil && kube.NodeReady(action.Live)
	switch action.Kind {
	case Admit:
		w.slots.Insert(name)
	case Release:
		w.slots.Delete(name)
	case Cordon:
		w.setCordon(name, true)
	case Uncordon, UndoDrain:
		w.setCordon(name, action.View.Unverified(name) != nil && action.Kind == UndoDrain)
	case Drain, CreateReplacement:
		if report := w.runJob(action, func() {}); !report.IsDone() {
			return Report{Outcome: report.Outcome}
		}
		if action.Kind == CreateReplacement {
			node.Replacement = name + "-new"
			w.add(node.Replacement, action.View.Target())
		}
	case DeleteNode:
		if delete(w.nodes, name); action.View.NodeNamed(name) != nil {
			out = Busy("waiting for the Node to go")
		}
	case Upgrade, Reboot, RemoveMachine:
		return w.changeHost(action)
	case RunHook:
		return w.runJob(action, func() {})
	case Verify, VerifyAfterHooks, VerifyPutBack:
		if !healthy && action.Kind == VerifyPutBack && runstate.OrderedOut(w.run, name) {
			return Report{Outcome: Done, Unverified: "not Ready"}
		} else if !healthy {
			out = Busy("not Ready")
		}
	}
	return Report{Outcome: out, Record: node}
}

// runJob is busy the first time that it is asked about an attempt, and has its effect the second.
func (w *world) runJob(action *Action, effect func()) Report {
	job := fmt.Sprint(action.Step.Attempt)
	ended, exists := w.jobs[job]
	if w.jobs[job] = exists; !exists {
		return Report{Outcome: Busy("running"), StepJob: job}
	} else if !ended {
		effect()
	}
	return Report{Outcome: Done, StepJob: job}
}

func (w *world) changeHost(action *Action) Report {
	name, target := action.Node.Name, action.View.Target()
	if _, started := w.jobs[fmt.Sprint(action.Step.Attempt)]; !started {
		switch phase := runstate.PhaseOf(action.Node); {
		case runstate.MustLeave(w.run, action.Node), w.frozen && phase != runstate.Changing:
			return Report{Outcome: Leave}
		case action.Live != nil && !action.Live.Spec.Unschedulable:
			return Report{Outcome: Outcome{Result: ResultUncordoned}}
		case !phase.Committed() || !w.slots.Has(name):
			w.t.Fatalf("%s of %s is asked in phase %s, with the slots %v", action.Kind, name, phase, w.slots)
		}
	}
	return w.runJob(action, func() {
		switch action.Kind {
		case Reboot:
			w.reboots[name]++
		case Upgrade:
			w.edit(name, func(node *corev1.Node) {
				w.checkSkew(node, target)
				node.Status.NodeInfo.KubeletVersion = target
			})
		}
	})
}

func (w *world) checkSkew(node *corev1.Node, target string) {
	if release.Minor(target) > cluster.MinorOf(node)+1 {
		w.t.Fatalf("%s skips a minor on its way to %s", node.Name, target)
	}
	for _, other := range w.nodes {
		if !gates.IsControlPlane(node) && gates.IsControlPlane(other) && release.Behind(other.Status.NodeInfo.KubeletVersion, target) {
			w.t.Fatalf("%s goes to %s ahead of %s", node.Name, target, other.Name)
		}
	}
}

// once answers the first action at a step with an outcome, after doing something.
func (w *world) once(step string, out Outcome, meanwhile ...func()) {
	w.t.Helper()
	w.intercept = func(action *Action) (Report, bool) {
		if action.Kind.EndsPassOnError() || action.Step.Name != step {
			return Report{}, false
		}
		w.intercept = nil
		for _, do := range meanwhile {
			do()
		}
		return Report{Outcome: out}, true
	}
	w.until(func() bool { return w.intercept == nil })
}

// at stops when a step's action is first asked.
func (w *world) at(step string) {
	w.t.Helper()
	w.once(step, Busy("held by the test"))
}

func (w *world) command(command runstate.Command) {
	w.t.Helper()
	NewWithT(w.t).Expect(runstate.Apply(w.run, command)).Error().NotTo(HaveOccurred())
}
