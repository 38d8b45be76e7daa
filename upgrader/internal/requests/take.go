package requests

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/internal/finalizer"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/baseline"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// await keeps a request in line until its gates are open and its drain can be done.
func (s *scope) await(ctx context.Context) (time.Duration, error) {
	configuration, known := s.env.Configuration()
	if !known {
		return 0, errors.New("the webhook configuration that vouches for authors has not been read")
	}
	if s.request.Spec.Author.SeenBy != configuration.UID {
		return s.end(v1alpha1.RequestAuthorUnknown, "this install of nodegate did not see who made the request: delete it and create it again")
	}
	rights := newAuthorRights(s.env, &s.request.Spec.Author)
	verdict := s.env.Judge(s.request)
	if verdict.Allowed && s.status.Reason == v1alpha1.RequestDrainBlocked && s.hasRecentForecast() {
		return s.wait(ctx, v1alpha1.RequestDrainBlocked, s.status.Message)
	}
	if s.status.Phase == "" || verdict.Allowed {
		if err := rights.check(ctx, action{Verb: "patch", Resource: "nodes", Name: s.node.Name}); apierrors.IsForbidden(err) {
			return s.end(v1alpha1.RequestForbidden, "%v", err)
		} else if err != nil {
			return 0, err
		}
	}
	if !verdict.Allowed {
		return s.waitForGates(ctx, &verdict)
	}
	// The gates may have opened since they were asked about those.
	if slices.ContainsFunc(s.earlier, func(other *v1alpha1.NodeRequest) bool { return waitsForGates(other) && s.env.Judge(other).Allowed }) {
		return machine.AtOnce, nil
	}
	return s.admit(ctx, rights)
}

func (s *scope) waitForGates(ctx context.Context, verdict *gates.Verdict) (time.Duration, error) {
	if verdict.ExpectedWait {
		return s.wait(ctx, v1alpha1.RequestWindowOrSoak, verdict.Message)
	}
	return s.wait(ctx, v1alpha1.RequestGatesClosed, verdict.Message)
}

// wait gives up a slot that was taken just before a restart.
func (s *scope) wait(ctx context.Context, reason v1alpha1.RequestReason, why string) (time.Duration, error) {
	s.enter(v1alpha1.RequestWaiting, reason, "%s", why)
	s.status.Place = int32(len(s.earlier)) + 1
	if s.hasSlot() {
		if err := s.env.Admitter.EndClaim(ctx, s.node.Name, s.holder()); err != nil {
			return 0, err
		}
	}
	return machine.BusyPoll, client.IgnoreNotFound(finalizer.Remove(ctx, s.env.Client, s.request, v1alpha1.ReleaseFinalizer))
}

func (s *scope) admit(ctx context.Context, rights *authorRights) (time.Duration, error) {
	if found, err := s.readNode(ctx); err != nil || !found {
		return machine.AtOnce, err
	}
	switch unwell, err := s.unwellControlPlane(ctx); {
	case err != nil:
		return 0, err
	case unwell != "":
		return s.wait(ctx, v1alpha1.RequestControlPlaneUnwell, unwell)
	}
	// A drain that cannot end would only fill the budget.
	switch err := s.rehearseDrain(ctx, rights); {
	case apierrors.IsForbidden(err):
		return s.end(v1alpha1.RequestForbidden, "%v", err)
	case errors.Is(err, drain.ErrBlocked):
		return s.wait(ctx, v1alpha1.RequestDrainBlocked, err.Error())
	case err != nil:
		return 0, err
	}
	pods, err := baseline.PodsOn(ctx, s.env.Client, s.node.Name)
	if err != nil {
		return 0, err
	}
	if err := finalizer.Add(ctx, s.env.Client, s.request, v1alpha1.ReleaseFinalizer); err != nil {
		return 0, err
	}
	decision, err := s.env.Admitter.Admit(ctx, s.gateRequest(), s.holder())
	if err != nil {
		return 0, err
	}
	if !decision.Allowed {
		// Another actor was quicker.
		return s.waitForGates(ctx, &decision.Verdict)
	}
	s.status.Baseline, s.status.Moved, s.status.Cordoned = baseline.Of(s.node, pods), baseline.WithMoved("", pods), false
	return s.begin(v1alpha1.RequestDraining, "its turn has come")
}

// unwellControlPlane says why the control plane cannot spare the node, or is empty.
func (s *scope) unwellControlPlane(ctx context.Context) (string, error) {
	if !gates.IsControlPlane(s.node) {
		return "", nil
	}
	components, err := baseline.ControlPlane(ctx, s.env.Client)
	if err != nil {
		return "", err
	}
	objects := s.env.Objects()
	objects.Components = components
	if unwell := objects.Unwell(s.node.Name); len(unwell) > 0 {
		return "the control plane cannot spare it while these are not Ready: " + words.Sorted(unwell), nil
	}
	return "", nil
}

func (s *scope) rehearseDrain(ctx context.Context, rights *authorRights) error {
	asAuthor, err := rights.client(s.env.Config)
	if err != nil {
		return err
	}
	forecast, err := s.forecast(ctx, asAuthor)
	if err != nil {
		return err
	}
	for _, pod := range forecast.Remaining() {
		if err := rights.check(ctx, action{Verb: "create", Resource: "pods", Subresource: "eviction", Namespace: pod.Namespace, Name: pod.Name}); err != nil {
			return err
		}
	}
	if blocked := forecast.In(drain.Blocked); len(blocked) > 0 {
		return fmt.Errorf("%w: %s", drain.ErrBlocked, drain.Result{Pods: blocked}.Summary())
	}
	return nil
}

func (s *scope) forecast(ctx context.Context, reader kubernetes.Interface) (drain.Result, error) {
	options := runstate.RequestDrain(&s.request.Spec, s.node)
	options.SkipImpact = true
	forecast, err := drain.Forecast(ctx, reader, s.node.Name, options)
	if err != nil {
		return forecast, fmt.Errorf("forecasting the drain: %w", err)
	}
	s.noteForecast()
	return forecast, nil
}

const maxForecastPause = 30 * time.Second

// hasRecentForecast spaces out the forecasts of a request that is held or blocked, which may last for weeks.
// Each one reads the node's pods live, and in a busy cluster there are several passes a second.
func (s *scope) hasRecentForecast() bool {
	return s.env.Clock.Since(s.env.lastForecast[s.request.UID]) < min(s.age()/10, maxForecastPause)
}

func (s *scope) noteForecast() {
	if s.env.lastForecast == nil {
		s.env.lastForecast = map[types.UID]time.Time{}
	}
	now := s.env.Clock.Now()
	maps.DeleteFunc(s.env.lastForecast, func(_ types.UID, at time.Time) bool { return now.Sub(at) > maxForecastPause })
	s.env.lastForecast[s.request.UID] = now
}
