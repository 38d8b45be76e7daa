package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runclient"
	"github.com/nodegate/nodegate/internal/runstate"
)

// linesPerTopic keeps a status on one screen.
const linesPerTopic = 8

// describeRun says what is happening, what it waits for and since when, and what to type next.
func describeRun(out io.Writer, run *v1alpha1.ClusterUpgrade, now time.Time) {
	status := &run.Status
	phase := cmp.Or(status.Phase, v1alpha1.PhasePending)
	fmt.Fprintf(out, "%s  %s%s\n", run.Name, paint(out, phaseColour(phase), printable(string(phase))), printable(runHeadline(run, now)))
	printTopic(out, "target", runTarget(run, now))
	if meta.IsStatusConditionTrue(status.Conditions, v1alpha1.StalledCondition) && status.LastProgressTime != nil {
		printTopic(out, "stalled", "no progress for "+roughDuration(now.Sub(status.LastProgressTime.Time)))
	}
	printTopic(out, "nodes", activeNodeLines(run, now)...)
	printTopic(out, "forecast", forecastLines(status)...)
	printTopic(out, "blockers", blockerLines(status)...)
	// The headline may have told of the failure already.
	if failure := status.Failure; failure != nil && !strings.Contains(status.Message, failure.Message) {
		printTopic(out, "failed", strings.TrimPrefix(failure.Node+"/"+failure.Step, "/")+": "+failure.Message)
	}
	if failure := status.Failure; failure != nil && strings.TrimSpace(failure.Output) != "" {
		lines := strings.Split(strings.TrimSpace(failure.Output), "\n")
		printTopic(out, "output", lines[max(len(lines)-linesPerTopic, 0):]...)
	}
	if backoff := status.Backoff; backoff != nil {
		lines := []string{backoff.Node + " could not be drained; it is tried again after the others, in " + roughDuration(backoff.Until.Sub(now)) + " at the soonest"}
		if !strings.Contains(status.Message, backoff.Message) {
			lines = append(lines, backoff.Message)
		}
		printTopic(out, "left", lines...)
	}
	printTopic(out, "parked", scaledDownLines(status.Parked)...)
	printTopic(out, "skipped", skippedLines(run.Spec.Skip)...)
	if snapshot := status.Snapshot; snapshot != nil {
		place := "by Job " + snapshot.Job
		if snapshot.Path != "" {
			place = fmt.Sprintf("%s on %s, %.1f MB", snapshot.Path, snapshot.Node, float64(snapshot.Bytes)/1e6)
		}
		printTopic(out, "snapshot", place+", taken "+roughDuration(now.Sub(snapshot.Time.Time))+" ago")
	}
	printTopic(out, "notes", status.Notes...)
	printTopic(out, "next", nextCommands(run)...)
}

func printTopic(out io.Writer, topic string, lines ...string) {
	label := topic + ":"
	for i, line := range lines {
		if i == linesPerTopic {
			fmt.Fprintf(out, "  %-9s ... and %d more\n", label, len(lines)-i)
			return
		}
		fmt.Fprintf(out, "  %-9s %s\n", label, printable(line))
		label = ""
	}
}

func phaseColour(phase v1alpha1.Phase) colour {
	switch phase {
	case v1alpha1.PhaseRunning, v1alpha1.PhaseSucceeded:
		return green
	case v1alpha1.PhaseFailed, v1alpha1.PhaseAborted:
		return red
	default:
		return yellow
	}
}

func roughDuration(d time.Duration) string { return duration.HumanDuration(max(d, 0)) }

func runHeadline(run *v1alpha1.ClusterUpgrade, now time.Time) string {
	status := &run.Status
	switch {
	case status.Phase == "":
		return ": " + runclient.Unanswered(run, now)
	case status.Since == nil:
		return ": " + status.Message
	case status.Phase.Ended():
		return fmt.Sprintf(" %s ago: %s", roughDuration(now.Sub(status.Since.Time)), status.Message)
	case string(status.Reason) == string(status.Phase):
		return fmt.Sprintf(" for %s: %s", roughDuration(now.Sub(status.Since.Time)), status.Message)
	}
	return fmt.Sprintf(" (%s for %s): %s", status.Reason, roughDuration(now.Sub(status.Since.Time)), status.Message)
}

func runTarget(run *v1alpha1.ClusterUpgrade, now time.Time) string {
	status := &run.Status
	target := cmp.Or(string(run.Spec.Version), "reboots")
	if run.Spec.Version != "" && status.Plan.From != "" {
		target = status.Plan.From + " -> " + target
	}
	if hops := status.Plan.Hops; len(hops) > 1 && int(status.Hop) < len(hops) && !status.Phase.Ended() {
		target += fmt.Sprintf(", now at %s (%d of %d)", hops[status.Hop], status.Hop+1, len(hops))
	}
	if status.Progress != "" && status.Progress != "0/0" {
		target += ", " + status.Progress + " nodes done"
	}
	switch {
	case status.StartTime == nil:
		return target
	case status.CompletionTime == nil:
		return target + ", began " + roughDuration(now.Sub(status.StartTime.Time)) + " ago"
	}
	return target + ", took " + roughDuration(status.CompletionTime.Sub(status.StartTime.Time))
}

func activeNodeLines(run *v1alpha1.ClusterUpgrade, now time.Time) (lines []string) {
	for i := range run.Status.Active {
		node := &run.Status.Active[i]
		line := fmt.Sprintf("%s at %s for %s", node.Name, node.Step.Name, roughDuration(now.Sub(node.Step.Since.Time)))
		if node.Step.Name == runstate.StepDrain {
			line += ", to be put back if it is not empty in " + roughDuration(node.Step.Since.Add(run.Spec.Drain.Deadline()).Sub(now))
		}
		switch {
		case runstate.PhaseOf(node).Failed():
			line = fmt.Sprintf("%s stays as %s left it, and keeps its slot", node.Name, node.Step.Name)
		case node.Step.Since.IsZero():
			line = node.Name + " is between two steps"
		case !strings.Contains(run.Status.Message, node.Message):
			line += ": " + node.Message
		}
		lines = append(lines, line)
	}
	for _, node := range run.Status.Unverified {
		lines = append(lines, node.Name+" "+node.Message)
	}
	return lines
}

func forecastLines(status *v1alpha1.ClusterUpgradeStatus) (lines []string) {
	if status.Phase.Ended() {
		return nil
	}
	for _, each := range status.Plan.Impacts {
		lines = append(lines, fmt.Sprintf("%s: %s, on %s", each.Impact, each.Workload, strings.Join(each.Nodes, ", ")))
	}
	if len(status.Plan.EmptyDirPods) > 0 {
		lines = append(lines, "emptyDir data of "+emptyDirPods(&status.Plan))
	}
	return lines
}

func blockerLines(status *v1alpha1.ClusterUpgradeStatus) (lines []string) {
	for _, finding := range status.Plan.Findings {
		if finding.Severity == v1alpha1.SeverityBlocker {
			lines = append(lines, findingText(finding))
		}
	}
	return lines
}

func scaledDownLines(workloads []v1alpha1.ParkedWorkload) (lines []string) {
	for _, w := range workloads {
		lines = append(lines, fmt.Sprintf("%s %s/%s, to be scaled back to %d", w.Kind, w.Namespace, w.Name, w.Replicas))
	}
	return lines
}

func skippedLines(skipped []v1alpha1.SkippedNode) (lines []string) {
	for _, skip := range skipped {
		lines = append(lines, strings.TrimSuffix(skip.Node+": "+skip.Reason, ": "))
	}
	return lines
}

// nextCommands are the commands that would move the run on, the likeliest first.
func nextCommands(run *v1alpha1.ClusterUpgrade) []string {
	status := &run.Status
	command := func(verb string, args ...string) string {
		return strings.TrimSpace(strings.Join(append([]string{"nodegate", verb, run.Name}, args...), " "))
	}
	switch {
	case status.Phase.Ended() || run.Spec.PlanOnly:
		return nil
	case status.Phase == "":
		return []string{"nodegate doctor"}
	case run.Spec.Abort:
	case run.Spec.Paused || status.AwaitingApproval != "":
		return []string{command("resume"), command("abort")}
	case status.Failure != nil && status.Failure.Node != "":
		node := status.Failure.Node
		return []string{command("logs", node), command("retry"), command("skip", node, `--reason "..."`), command("abort")}
	case status.Failure != nil && status.Failure.Job != "":
		return []string{command("logs"), command("retry"), command("abort")}
	case status.Phase == v1alpha1.PhaseFailed:
		return []string{command("retry"), command("abort")}
	case status.Backoff != nil:
		node := status.Backoff.Node
		return []string{"nodegate drain " + node + " --dry-run", command("retry"), command("skip", node, `--reason "..."`)}
	case len(status.Active) > 0 && status.Active[0].Step.Name == runstate.StepDrain:
		node := status.Active[0].Name
		return []string{command("status", "--watch"), "nodegate drain " + node + " --dry-run", command("skip", node, `--reason "..."`)}
	}
	return []string{command("status", "--watch")}
}
