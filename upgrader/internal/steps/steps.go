// Package steps performs the machine's actions: every request that a run makes is here.
// An action gets an [Env] and a read-only view, and answers with a report. It never
// writes the status, and never waits. The controller may be killed between any two
// requests, so each action is safe to repeat, and marks what it sets so that an abort undoes only that.
package steps

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/recovery"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/baseline"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// Admitter stores a run's claims. A [slots.Store] is one.
type Admitter interface {
	Admit(ctx context.Context, request gates.Request, holder slots.Holder) (slots.Decision, error)
	Restore(ctx context.Context, request gates.Request, holder slots.Holder) error
	EndClaim(ctx context.Context, node string, holder slots.Holder) error
	ClaimedBy(holder slots.Holder) map[string]types.UID
	Refresh(ctx context.Context) error
}

// Env is all that an action may use.
type Env struct {
	// Client reads live. Cache serves only the list of old Jobs.
	Client    client.Client
	Cache     client.Reader
	Clientset kubernetes.Interface
	Admitter  Admitter
	// Verify is [recovery.Tracker.Verify].
	Verify func(*corev1.Node, recovery.Checks) recovery.Verdict
	// AwaitRequirement returns once its objects have been read.
	AwaitRequirement func(context.Context, *v1alpha1.Requirement) gates.Result
	// Nodes returns the cache's newest, in order of name.
	Nodes func() []*corev1.Node
	// Observed tells whether the gates' data has taken in this version of a node.
	Observed func(*corev1.Node) bool
	Image    jobs.Image
	Clock    clock.PassiveClock
}

// step does one action, or a part of one. It looks at the cluster, does what it can, and returns at once.
type step func(context.Context, *scope) (machine.Outcome, error)

var actions = map[machine.Kind]step{
	machine.CheckQueue: checkQueue, machine.TakePlaceInQueue: takePlaceInQueue,
	machine.ReadNodes: readNodes, machine.SyncSlots: syncSlots, machine.CheckNode: checkActiveNode, machine.PruneJobs: pruneJobs,

	machine.CheckCluster: checkCluster, machine.ResolveHops: resolveHops, machine.CheckNodes: checkNodes, machine.ResolveCatchUp: resolveCatchUp,
	machine.ReadControlPlane: readControlPlane, machine.ReadAPIServer: readAPIServer, machine.ReadEverything: readEverything,
	machine.TaintOutdated: taintOutdated, machine.UntaintAll: untaintAll,
	machine.RunHook: runHook, machine.StopJobs: stopJobs, machine.ScaleUp: scaleUp,

	machine.Admit: admitNode, machine.Prepare: prepareNode, machine.Snapshot: saveEtcd, machine.ReadSentinel: readSentinel, machine.LeaveLoadBalancers: leaveLoadBalancers,
	machine.Cordon: takeOutOfService, machine.Drain: drainNode, machine.Upgrade: upgradeNode, machine.Reboot: rebootNode,
	machine.Verify: verifyAndSettle, machine.VerifyAfterHooks: verifyAfterHooks, machine.Uncordon: uncordon, machine.Release: releaseSlot,
	machine.Forecast: forecastDrains, machine.SmokeTest: unlessOrderedOut(smokeTest), machine.AwaitWorkloads: unlessOrderedOut(awaitWorkloads),

	machine.CreateReplacement: createReplacement, machine.JoinReplacement: joinReplacement, machine.RemoveMachine: removeMachine,
	machine.DeleteNode: deleteNode, machine.VerifyReplacement: verifyReplacement, machine.UnmarkReplacement: unmarkReplacement,

	machine.VerifyPutBack: verifyPutBack, machine.UndoDrain: undoDrain,
}

// Do performs an action, and reports what it found.
func Do(ctx context.Context, env *Env, action machine.Action) machine.Report {
	s := newScope(env, action)
	s.report.Outcome, s.report.Err = actions[action.Kind](ctx, s)
	s.report.Record, s.report.StepJob, s.report.After = s.record, s.at.Job, s.at.After
	return *s.report
}

// scope is one action: what it was given, and the report that it is writing.
type scope struct {
	env    *Env
	action machine.Action
	view   *cluster.View
	spec   *v1alpha1.ClusterUpgradeSpec
	report *machine.Report

	// at and record are copies of the step's place and of its active node, which go into the report.
	at     *v1alpha1.Step
	record *v1alpha1.ActiveNode
	// node is the step's node, if it has one. If gone, its Node has been deleted and it holds only the name.
	node *corev1.Node
	gone bool
	// jobOwner, if set, owns the Jobs in the run's stead.
	jobOwner []metav1.OwnerReference
}

func newScope(env *Env, action machine.Action) *scope {
	s := &scope{env: env, action: action, view: action.View, report: &machine.Report{}, at: cmp.Or(action.Step, &v1alpha1.Step{}), record: action.Node}
	if s.view != nil {
		s.spec = &s.view.Run.Spec
	}
	if s.record != nil {
		s.setNode(action.Live)
	}
	return s
}

func (s *scope) setNode(live *corev1.Node) {
	if s.node, s.gone = live, !cluster.IsSame(live, s.record); s.gone {
		s.node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.record.Name, UID: s.record.UID}}
	}
}

// on is the same action, about a node that is not active.
func (s *scope) on(node *corev1.Node) *scope {
	other := *s
	other.node = node
	return &other
}

func (s *scope) now() time.Time { return s.env.Clock.Now() }

// left is what remains of d, counted from the start of the step.
func (s *scope) left(d time.Duration) time.Duration { return machine.Left(d, s.at.Since.Time, s.now()) }

// postponeDeadline keeps a wait from using up the step's time. It does so only now and then, since that is a write.
func (s *scope) postponeDeadline() {
	s.report.RestartDeadline = s.left(min(time.Minute, runstate.VerifyTimeout(s.spec)/4)) <= 0
}

func (s *scope) note(format string, args ...any) {
	s.report.Notes = append(s.report.Notes, fmt.Sprintf(format, args...))
}

func (s *scope) find(findings ...v1alpha1.Finding) {
	s.report.Findings = append(s.report.Findings, findings...)
}

func (s *scope) phase() runstate.NodePhase { return runstate.PhaseOf(s.record) }

func (s *scope) isLost() bool { return s.gone && runstate.AnswersFor(s.view.Run, s.record) }

func (s *scope) goneBeforeRemoval() bool { return s.gone && s.record.Replacement != "" }

func (s *scope) rebooted() bool {
	current := s.node.Status.NodeInfo.BootID
	return current != "" && current != s.record.BootID
}

func (s *scope) cordonOwner() string { return slots.RunCordonOwner(s.view.Run.Name) }

func (s *scope) holder() slots.Holder { return slots.Run(s.view.Run.Name) }

// firstObjection does the checks in order, and stops at one that is not done.
func firstObjection(ctx context.Context, s *scope, checks ...step) (machine.Outcome, error) {
	for _, check := range checks {
		if out, err := check(ctx, s); err != nil || !out.IsDone() {
			return out, err
		}
	}
	return machine.Done, nil
}

// readLiveNode returns nil if there is no Node of that name.
func readLiveNode(ctx context.Context, s *scope, name string) (*corev1.Node, error) {
	node := &corev1.Node{}
	if err := s.env.Client.Get(ctx, client.ObjectKey{Name: name}, node); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading node %s: %w", name, err)
	}
	return node, nil
}

func eachLiveNode(ctx context.Context, s *scope, visit func(*corev1.Node)) error {
	var page corev1.NodeList
	for {
		if err := s.env.Client.List(ctx, &page, client.Limit(200), client.Continue(page.Continue)); err != nil {
			return fmt.Errorf("listing nodes: %w", err)
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if page.Continue == "" {
			return nil
		}
		page = corev1.NodeList{ListMeta: page.ListMeta}
	}
}

func readNodes(ctx context.Context, s *scope) (_ machine.Outcome, err error) {
	s.report.Live = map[string]*corev1.Node{}
	for _, name := range s.action.Names {
		if s.report.Live[name], err = readLiveNode(ctx, s, name); err != nil {
			return machine.Outcome{}, err
		}
	}
	return machine.Done, nil
}

// readEverything reads the Nodes past the cache, for the sake of a claim of success.
func readEverything(ctx context.Context, s *scope) (machine.Outcome, error) {
	nodes := []*corev1.Node{}
	err := eachLiveNode(ctx, s, func(node *corev1.Node) {
		// Only what postflight reads is kept, since 5,000 whole Nodes would not fit.
		kept := &corev1.Node{ObjectMeta: node.ObjectMeta, Spec: node.Spec, Status: corev1.NodeStatus{
			Conditions: node.Status.Conditions, NodeInfo: node.Status.NodeInfo, Addresses: node.Status.Addresses,
		}}
		kept.Annotations, kept.ManagedFields = nil, nil
		nodes = append(nodes, kept)
	})
	if err != nil {
		return machine.Outcome{}, err
	}
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	objects := s.view.Objects
	objects.Nodes, objects.Components = nodes, nil
	s.view, s.report.Nodes = cluster.NewView(s.view.Run, objects), nodes
	return firstObjection(ctx, s, readControlPlane, noneLost)
}

// readControlPlane adds the components to the view. It lists kube-system, so it does that once in a pass.
func readControlPlane(ctx context.Context, s *scope) (machine.Outcome, error) {
	if s.view.Components != nil {
		return machine.Done, nil
	}
	return machine.Done, rereadControlPlane(ctx, s)
}

func rereadControlPlane(ctx context.Context, s *scope) error {
	components, err := baseline.ControlPlane(ctx, s.env.Client)
	if err != nil {
		return err
	}
	objects := s.view.Objects
	// The pods of a deleted Node linger for a minute.
	objects.Components = slices.DeleteFunc(components, func(c cluster.Component) bool { return s.view.NodeNamed(c.Node) == nil })
	s.view, s.report.Components = cluster.NewView(s.view.Run, objects), objects.Components
	return nil
}

// readAPIServer is readControlPlane, and asks one that runs on no node for its version.
func readAPIServer(ctx context.Context, s *scope) (_ machine.Outcome, err error) {
	if s.view.Target() != "" && !slices.ContainsFunc(s.view.Nodes, gates.IsControlPlane) {
		if s.report.APIServer, err = apiServerVersion(s); err != nil {
			return machine.Outcome{}, err
		}
	}
	return readControlPlane(ctx, s)
}

func apiServerVersion(s *scope) (string, error) {
	server, err := s.env.Clientset.Discovery().ServerVersion()
	if err != nil {
		return "", fmt.Errorf("reading the API server's version: %w", err)
	}
	return server.GitVersion, nil
}
