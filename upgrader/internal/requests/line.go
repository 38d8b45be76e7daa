// Package requests serves NodeRequests. line.go decides who goes next, and makes no request.
// take.go, drain.go, hold.go and release.go have the steps of the phases, and author.go keeps a drain within its author's rights.
//
// All the state of a request is in its status. Each phase is stored before its step acts, and every step is safe to repeat.
package requests

import (
	"slices"
	"time"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/runstate"
)

// IsWaiting is also true of a request that has not been looked at yet.
func IsWaiting(request *v1alpha1.NodeRequest) bool {
	return request.DeletionTimestamp == nil && (request.Status.Phase == "" || request.Status.Phase == v1alpha1.RequestWaiting)
}

// waitsForGates is false of a request that open gates would not help. Nobody makes way for that.
func waitsForGates(request *v1alpha1.NodeRequest) bool {
	return IsWaiting(request) && (request.Status.Reason == v1alpha1.RequestGatesClosed || request.Status.Reason == v1alpha1.RequestWindowOrSoak)
}

// gateRequestOf is what a policy sees of a request.
func gateRequestOf(request *v1alpha1.NodeRequest, node *gates.Node) gates.Request {
	asked := slots.TakeRequest(request.Name, node, request.Spec.Author.User, request.Spec.Author.Groups)
	asked.Reason = request.Spec.Reason
	return asked
}

// Judge gives the verdict that a request would get now.
type Judge func(*v1alpha1.NodeRequest) gates.Verdict

// Ahead returns the request that a run with these active nodes must let go first, or nil. That is one which
// is held by nothing but the run's own work, so a request that waits for next week's window stops no run.
func Ahead(all []*v1alpha1.NodeRequest, judge Judge, active []string) *v1alpha1.NodeRequest {
	for _, request := range runstate.InLineOrder(all) {
		if !waitsForGates(request) {
			continue
		}
		verdict := judge(request)
		lasts := func(result gates.Result) bool { return !endsIfRunRests(&result, request.Spec.Node, active) }
		if verdict.Allowed || len(verdict.Gates) > 0 && !slices.ContainsFunc(verdict.Gates, lasts) {
			return request
		}
	}
	return nil
}

// closedByWork are the kinds of gate that a node's maintenance closes while it lasts.
var closedByWork = []gates.Kind{"budget", "nodesReady", "podsReady", gates.KindWorkloadsRecovered, gates.KindSmokeTest}

func endsIfRunRests(result *gates.Result, node string, active []string) bool {
	switch {
	case result.State == gates.Open:
		return true
	case result.Override != "":
		return false
	case result.Kind == gates.KindClaim:
		return slices.Contains(active, node)
	}
	return result.Settling || result.Kind == "soak" && result.State == gates.Closed || len(active) > 0 && slices.Contains(closedByWork, result.Kind)
}

// verifyTimeout is that of the spec, or its default.
func verifyTimeout(request *v1alpha1.NodeRequest) time.Duration {
	return request.Spec.VerifyTimeout.Or(20 * time.Minute)
}
