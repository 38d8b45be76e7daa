package machine

import (
	"fmt"
	"time"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/words"
)

// Watches wake a run for Nodes, Jobs and gates. These intervals cover the rest.
const (
	AtOnce    = time.Millisecond
	QuickPoll = time.Second
	BusyPoll  = 5 * time.Second
	idlePoll  = 30 * time.Second
)

// Result is how an attempt at a step came out. The zero value is none, and fails the step.
type Result string

// The results.
const (
	// ResultDone moves on to the next step.
	ResultDone Result = "Done"
	// ResultBusy is work under way, which the step's deadline bounds.
	ResultBusy Result = "Busy"
	// ResultHeld is a wait for gates, a timer or a person. It is never a failure.
	ResultHeld Result = "Held"
	// ResultFailed stops the run until a person acts.
	ResultFailed Result = "Failed"
	// ResultLeave puts the node back unfinished.
	ResultLeave Result = "Leave"
	// ResultYield is ResultLeave for a node that an autoscaler is removing, which the run then does not miss.
	ResultYield Result = "Yield"

	// The others say why the list cannot simply go on. Where it goes instead is in machine.destination.

	ResultPlanBlocked        Result = "PlanBlocked"
	ResultNodesWaiting       Result = "NodesWaiting"
	ResultMinorsBehind       Result = "MinorsBehind"
	ResultUncordoned         Result = "Uncordoned"
	ResultSnapshotStale      Result = "SnapshotStale"
	ResultReplacementUnready Result = "ReplacementUnready"
)

// Outcome is what a step has to say. Waiting and failing are outcomes; an error
// is a request that should be made again.
type Outcome struct {
	Result  Result
	Reason  v1alpha1.Reason
	Message string
	// Node is the node that the message is about.
	Node string
	// Output is what Job left behind: its result, or the evidence of its failure.
	Output, Job string
	// Wake is how soon to look again.
	Wake time.Duration
}

// The outcomes that need no words.
var (
	Done  = Outcome{Result: ResultDone}
	Leave = Outcome{Result: ResultLeave}
)

// Busy says what work is under way.
func Busy(format string, args ...any) Outcome {
	return Outcome{Result: ResultBusy, Message: fmt.Sprintf(format, args...), Wake: BusyPoll}
}

// Held says what the step waits for.
func Held(reason v1alpha1.Reason, format string, args ...any) Outcome {
	return Outcome{Result: ResultHeld, Reason: reason, Message: fmt.Sprintf(format, args...), Wake: idlePoll}
}

// Failed says what a person must mend.
func Failed(reason v1alpha1.Reason, format string, args ...any) Outcome {
	return Outcome{Result: ResultFailed, Reason: reason, Message: fmt.Sprintf(format, args...), Wake: AtOnce}
}

// IsDone is false of the zero value, which goes with an error.
func (o Outcome) IsDone() bool { return o.Result == ResultDone }

// Within asks for another look no later than d from now.
func (o Outcome) Within(d time.Duration) Outcome {
	o.Wake = max(AtOnce, min(o.Wake, d))
	return o
}

// About names the node that the message is about.
func (o Outcome) About(node string) Outcome {
	o.Node = node
	return o
}

// Because sets the reason.
func (o Outcome) Because(reason v1alpha1.Reason) Outcome {
	o.Reason = reason
	return o
}

// Limited fails work that has been under way for longer than limit, and keeps its evidence.
func (o Outcome) Limited(limit time.Duration, since, now time.Time) Outcome {
	if left := Left(limit, since, now); left > 0 {
		return o.Within(left)
	}
	o.Result, o.Reason, o.Wake = ResultFailed, v1alpha1.ReasonDeadlineExceeded, AtOnce
	o.Message = fmt.Sprintf("gave up after %s: %s", limit, o.Message)
	return o
}

// Left is what remains of d. Times are stored in whole seconds, so one is added: no wait may come out short.
func Left(d time.Duration, since, now time.Time) time.Duration {
	return since.Add(d + time.Second).Sub(now)
}

// AwaitControlPlane is the wait for control-plane nodes or components that are not Ready.
func AwaitControlPlane(unwell []string) Outcome {
	return Held(v1alpha1.ReasonNodeUnhealthy, "the control plane is unwell; not Ready: %s", words.Sorted(unwell)).Within(2 * QuickPoll)
}
