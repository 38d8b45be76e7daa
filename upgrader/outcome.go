package upgrader

import (
	"fmt"
	"time"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// Watches wake a run for Nodes, Jobs and gates. These intervals cover the rest.
const (
	atOnce    = time.Millisecond
	quickPoll = time.Second
	busyPoll  = 5 * time.Second
	idlePoll  = 30 * time.Second
)

type result int

const (
	// resultDone moves on to the next step.
	resultDone result = iota
	// resultBusy is work under way, which the step's deadline bounds.
	resultBusy
	// resultHeld is a wait for gates, a timer or a person. It is never a failure.
	resultHeld
	// resultFailed stops the chain until a person acts.
	resultFailed
	// resultJump moves to a named step.
	resultJump
	// resultLeave puts the node back unfinished.
	resultLeave
)

// outcome is what a step has to say. Waiting and failing are outcomes; an error
// is a request that should be made again.
type outcome struct {
	result  result
	reason  v1alpha1.Reason
	message string
	// node is the node that the message is about.
	node string
	// output is what job left behind: its result, or the evidence of its failure.
	output, job string
	// next is where a jump goes.
	next string
	// wake is how soon to look again.
	wake time.Duration
}

var (
	done  = outcome{result: resultDone}
	leave = outcome{result: resultLeave}
)

func busy(format string, args ...any) outcome {
	return outcome{result: resultBusy, message: fmt.Sprintf(format, args...), wake: busyPoll}
}

func held(reason v1alpha1.Reason, format string, args ...any) outcome {
	return outcome{result: resultHeld, reason: reason, message: fmt.Sprintf(format, args...), wake: idlePoll}
}

func failed(reason v1alpha1.Reason, format string, args ...any) outcome {
	return outcome{result: resultFailed, reason: reason, message: fmt.Sprintf(format, args...), wake: atOnce}
}

func jump(step string) outcome { return outcome{result: resultJump, next: step} }

// overdue turns work under way into a failure, and keeps its evidence.
func (o outcome) overdue(deadline time.Duration) outcome {
	o.result, o.reason, o.wake = resultFailed, v1alpha1.ReasonDeadlineExceeded, atOnce
	o.message = fmt.Sprintf("gave up after %s: %s", deadline, o.message)
	return o
}

// within asks for another look no later than d from now.
func (o outcome) within(d time.Duration) outcome {
	o.wake = max(atOnce, min(o.wake, d))
	return o
}
