package requests_test

import (
	"cmp"
	"testing"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/upgrader/internal/requests"
)

func TestARunMakesWayOnlyForARequestThatItHolds(t *testing.T) {
	closed := func(kind gates.Kind) gates.Result { return gates.Result{Kind: kind, State: gates.Closed} }
	held := func(results ...gates.Result) gates.Verdict { return gates.Verdict{Gates: results} }
	for name, c := range map[string]struct {
		verdict gates.Verdict
		active  []string
		reason  v1alpha1.RequestReason
		isAhead bool
	}{
		"its gates are open":              {verdict: gates.Verdict{Allowed: true}, isAhead: true},
		"open, but its drain is blocked":  {verdict: gates.Verdict{Allowed: true}, reason: v1alpha1.RequestDrainBlocked},
		"the run fills the budget":        {verdict: held(closed("budget")), active: []string{"b"}, isAhead: true},
		"somebody else fills the budget":  {verdict: held(closed("budget"))},
		"it soaks after the run's node":   {verdict: held(closed("soak")), isAhead: true},
		"its window is shut as well":      {verdict: held(closed("budget"), closed("window")), active: []string{"b"}},
		"the run has its node":            {verdict: held(closed(gates.KindClaim)), active: []string{"a"}, isAhead: true},
		"somebody else has its node":      {verdict: held(closed(gates.KindClaim)), active: []string{"b"}},
		"its soak is frozen":              {verdict: held(gates.Result{Kind: "soak", State: gates.Closed, Override: "freeze"})},
		"there is nothing to judge it by": {verdict: gates.Undecided("starting")},
	} {
		request := &v1alpha1.NodeRequest{Spec: v1alpha1.NodeRequestSpec{Node: "a"}}
		request.Status.Phase, request.Status.Reason = v1alpha1.RequestWaiting, cmp.Or(c.reason, v1alpha1.RequestGatesClosed)
		ahead := requests.Ahead([]*v1alpha1.NodeRequest{request}, func(*v1alpha1.NodeRequest) gates.Verdict { return c.verdict }, c.active)
		if (ahead != nil) != c.isAhead {
			t.Errorf("%s: it is ahead: %t, want %t", name, ahead != nil, c.isAhead)
		}
	}
}
