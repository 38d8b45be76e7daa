package requests

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/nodegate/nodegate/internal/finalizer"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
	"github.com/nodegate/nodegate/upgrader/internal/steps"
)

// Env is all that a step may use.
type Env struct {
	steps.Env
	// Config and HTTPClient are those of Clientset.
	Config     *rest.Config
	HTTPClient *http.Client
	// Objects reads the nodes and the gates from memory.
	Objects func() cluster.Objects
	// Configuration refers to the webhook configuration that stamps authors, once it is known.
	Configuration func() (metav1.OwnerReference, bool)

	// lastForecast has the requests whose drain was forecast within maxForecastPause. Only [Step] uses it.
	lastForecast map[types.UID]time.Time
}

// Judge answers from memory.
func (e *Env) Judge(request *v1alpha1.NodeRequest) gates.Verdict {
	objects := e.Objects()
	node := gates.NodeOf(objects.NodeNamed(request.Spec.Node))
	if node == nil {
		return gates.Undecided("there is no node " + request.Spec.Node)
	}
	policy, snapshot, err := objects.Gates(node)
	if err != nil {
		return gates.Undecided(err.Error())
	}
	return gates.Decide(policy, snapshot, gateRequestOf(request, node), e.Clock.Now())
}

// scope is one step of one request.
type scope struct {
	env     *Env
	request *v1alpha1.NodeRequest
	status  *v1alpha1.NodeRequestStatus
	// earlier are the requests that wait before it.
	earlier []*v1alpha1.NodeRequest
	node    *corev1.Node
}

// A step changes the status, and says how soon it wants another pass.
type step func(*scope, context.Context) (time.Duration, error)

var stepOf = map[v1alpha1.RequestPhase]step{
	"":                          (*scope).await,
	v1alpha1.RequestWaiting:     (*scope).await,
	v1alpha1.RequestDraining:    (*scope).drain,
	v1alpha1.RequestWithdrawing: (*scope).withdraw,
	v1alpha1.RequestDrained:     (*scope).hold,
	v1alpha1.RequestVerifying:   (*scope).verify,
	v1alpha1.RequestRestoring:   (*scope).restore,
}

// Step takes the step of the request's phase. The caller stores the status, also after an error.
// Calls with the same Env must not overlap.
func Step(ctx context.Context, env *Env, request *v1alpha1.NodeRequest, earlier []*v1alpha1.NodeRequest) (time.Duration, error) {
	s := &scope{env: env, request: request, status: &request.Status, earlier: earlier}
	wake, err := s.step(ctx)
	if err == nil || ctx.Err() != nil || apierrors.IsConflict(err) {
		return wake, err
	}
	// A node that was given to its author stays so while the API server is away.
	if phase := s.status.Phase; phase != "" && phase != v1alpha1.RequestDrained && phase != v1alpha1.RequestEnded {
		s.enter(phase, v1alpha1.RequestAPIError, "%v", err)
	}
	return wake, err
}

func (s *scope) step(ctx context.Context) (time.Duration, error) {
	isReleased := s.request.DeletionTimestamp != nil
	switch phase := s.status.Phase; {
	case phase == v1alpha1.RequestEnded:
		return 0, s.tidy(ctx)
	case isReleased && (phase == "" || phase == v1alpha1.RequestWaiting):
		return s.end(v1alpha1.RequestReleased, "it was withdrawn, and %s was not touched", s.request.Spec.Node)
	}
	switch found, err := s.findNode(ctx); {
	case err != nil:
		return 0, err
	case !found:
		return s.end(v1alpha1.RequestNodeMissing, "Node %s does not exist, or has been deleted", s.request.Spec.Node)
	}
	if isReleased && (s.status.Phase == v1alpha1.RequestDraining || s.status.Phase == v1alpha1.RequestDrained) {
		return s.begin(v1alpha1.RequestVerifying, "it has been released")
	}
	if !IsWaiting(s.request) && !isReleased {
		// kubectl replace drops it.
		if err := finalizer.Add(ctx, s.env.Client, s.request, v1alpha1.ReleaseFinalizer); err != nil {
			return 0, err
		}
	}
	return stepOf[s.status.Phase](s, ctx)
}

// findNode reads the Node live, but for a request that only waits.
func (s *scope) findNode(ctx context.Context) (found bool, err error) {
	objects := s.env.Objects()
	s.node = objects.NodeNamed(s.request.Spec.Node)
	if s.node == nil || s.node.UID != s.status.NodeUID || !IsWaiting(s.request) {
		return s.readNode(ctx)
	}
	return true, nil
}

func (s *scope) readNode(ctx context.Context) (found bool, err error) {
	s.node = &corev1.Node{}
	if err := s.env.Client.Get(ctx, client.ObjectKey{Name: s.request.Spec.Node}, s.node); err != nil {
		return false, client.IgnoreNotFound(fmt.Errorf("reading node %s: %w", s.request.Spec.Node, err))
	}
	if s.status.NodeUID == "" {
		s.status.NodeUID = s.node.UID
	}
	return s.node.UID == s.status.NodeUID, nil
}

// tidy never uncordons: the machine may be in pieces.
func (s *scope) tidy(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(s.request, v1alpha1.ReleaseFinalizer) {
		return nil
	}
	undone := client.IgnoreNotFound(drain.UndoSurges(ctx, s.env.Clientset, s.request.Spec.Node))
	if err := s.env.Admitter.EndClaim(ctx, s.request.Spec.Node, s.holder()); err != nil {
		return err
	}
	// A surge that is left is handed back when its lease ends, so it must not keep the request.
	return errors.Join(undone, client.IgnoreNotFound(finalizer.Remove(ctx, s.env.Client, s.request, v1alpha1.ReleaseFinalizer)))
}

const maxMessage = 2000

func (s *scope) enter(phase v1alpha1.RequestPhase, reason v1alpha1.RequestReason, format string, args ...any) {
	s.request.Enter(phase, reason, words.Line(fmt.Sprintf(format, args...), maxMessage), metav1.NewTime(s.env.Clock.Now().Truncate(time.Second)))
}

func (s *scope) begin(phase v1alpha1.RequestPhase, format string, args ...any) (time.Duration, error) {
	s.enter(phase, v1alpha1.RequestReason(phase), format, args...)
	return machine.AtOnce, nil
}

// busy stays in the phase, which goes as it should.
func (s *scope) busy(wake time.Duration, format string, args ...any) (time.Duration, error) {
	s.enter(s.status.Phase, v1alpha1.RequestReason(s.status.Phase), format, args...)
	return wake, nil
}

func (s *scope) end(reason v1alpha1.RequestReason, format string, args ...any) (time.Duration, error) {
	s.enter(v1alpha1.RequestEnded, reason, format, args...)
	return machine.AtOnce, nil
}

// age is how long the phase has lasted.
func (s *scope) age() time.Duration { return s.env.Clock.Since(s.status.Since.Time) }

// poll slows down, since what is not over in moments will keep.
func (s *scope) poll() time.Duration { return min(s.age()/10+machine.QuickPoll/10, machine.BusyPoll) }

func (s *scope) holder() slots.Holder { return slots.NodeRequest(s.request.UID) }

func (s *scope) cordonOwner() string { return slots.RequestCordonOwner(s.request.Name) }

func (s *scope) gateRequest() gates.Request { return gateRequestOf(s.request, gates.NodeOf(s.node)) }

func (s *scope) hasSlot() bool {
	_, claimed := s.env.Admitter.ClaimedBy(s.holder())[s.node.Name]
	return claimed
}

// keepSlot stores the claim again if it has gone missing, as when someone deletes its ConfigMap.
func (s *scope) keepSlot(ctx context.Context) error {
	if s.hasSlot() {
		return nil
	}
	return s.env.Admitter.Restore(ctx, s.gateRequest(), s.holder())
}

// objections asks the gates again; see [gates.Reconsider].
func (s *scope) objections() ([]gates.Objection, error) {
	request := s.gateRequest()
	policy, snapshot, err := s.env.Objects().Gates(request.Node)
	if err != nil {
		return nil, err
	}
	return gates.Reconsider(policy, snapshot, request, cluster.NameSet(s.status.Moved).Has, s.env.Clock.Now()), nil
}
