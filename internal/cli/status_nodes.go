package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/admission"
	"github.com/nodegate/nodegate/internal/journal"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/rebootmark"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
)

// printNodes shows what is going on besides runs. It says what it could not read, so that silence means that there is nothing.
func (a *app) printNodes(ctx context.Context, requests []*v1alpha1.NodeRequest, schedules []v1alpha1.UpgradeSchedule, now time.Time) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := a.clientset.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		a.warn("holders and pending reboots are left out: " + err.Error())
		list = &corev1.NodeList{}
	}
	nodes := kube.PointersTo(list.Items)
	published, err := admission.ReadPublished(ctx, a.clientset, a.namespace())
	switch {
	case err != nil:
		a.warn("holders, overrides and gates are left out: " + err.Error())
	case now.Sub(published.At).Abs() >= gates.MaxAge:
		a.warn("nodegate is not running, so holders and overrides are as of " + words.Time(published.At))
		fallthrough
	default:
		printRecovery(a.out, published, now)
		printSection(a.out, holderRows(published.Snapshot, nodes, now))
		printSection(a.out, overrideRows(published.Snapshot.Overrides, now))
	}
	printSection(a.out, requestRows(requests, now))
	if stored, err := a.readJournal(ctx); err == nil {
		printSection(a.out, refusalRows(stored.StandingRefusals(now), now))
	} else if published != nil {
		a.warn("refusals are left out: " + err.Error())
	}
	printSection(a.out, rebootRows(nodes, now))
	for i := range schedules {
		if schedules[i].Spec.Mode == v1alpha1.ModeReboots {
			fmt.Fprintf(a.out, "\n%s\n", describeRebootCheck(&schedules[i], now))
		}
	}
}

// printSection prints nothing for a table that has only its heading.
func printSection(out io.Writer, rows [][]string) {
	const mostRows = 50
	if len(rows) <= 1 {
		return
	}
	fmt.Fprintln(out)
	_ = printTable(out, rows[:min(len(rows), mostRows+1)]) // The caller's last write reports a closed output.
	if more := len(rows) - 1 - mostRows; more > 0 {
		fmt.Fprintf(out, "and %d more\n", more)
	}
}

// printRecovery shows whether the last maintenance did harm, whoever did it.
func printRecovery(out io.Writer, published *admission.Published, now time.Time) {
	if published.Policy == nil {
		return
	}
	separator := "\n"
	for _, gate := range gates.Survey(published.Policy, published.Snapshot, nil, now) {
		if gate.Kind == gates.KindWorkloadsRecovered || gate.Kind == gates.KindSmokeTest {
			fmt.Fprintf(out, "%sGate %s is %s: %s\n", separator, gate.Name, gate.State, printable(gate.Evidence))
			separator = ""
		}
	}
}

func ageOf(since, now time.Time) string {
	if since.IsZero() {
		return "-"
	}
	return roughDuration(now.Sub(since))
}

func holderRows(snapshot *gates.Snapshot, nodes []*corev1.Node, now time.Time) [][]string {
	rows := [][]string{{"NODE", "HELD BY", "HOW", "FOR", "REASON"}}
	for _, node := range nodes {
		for _, claim := range slots.ClaimsOn(snapshot, node) {
			entry, how := journal.EntryOf(node.Name, &claim, now), string(claim.Operation)
			if claim.Contains {
				how = "contain"
			}
			rows = append(rows, []string{node.Name, entry.Who(), how, ageOf(claim.Since, now), cmp.Or(claim.Reason, "-")})
		}
	}
	return rows
}

func requestRows(requests []*v1alpha1.NodeRequest, now time.Time) [][]string {
	rows := [][]string{{"REQUEST", "NODE", "AUTHOR", "FOR", "STATE"}}
	for _, request := range requests {
		since := cmp.Or(request.Status.Since, request.CreationTimestamp)
		rows = append(rows, []string{request.Name, request.Spec.Node, request.Spec.Author.User, ageOf(since.Time, now), describeRequest(request, now)})
	}
	return rows
}

func refusalRows(refusals []journal.Entry, now time.Time) [][]string {
	rows := [][]string{{"REFUSED", "NODE", "TIMES", "LAST", "WHY"}}
	for i := range refusals {
		entry := &refusals[i]
		rows = append(rows, []string{entry.Who(), cmp.Or(entry.Node, "-"), strconv.Itoa(entry.Count), ageOf(entry.Until, now) + " ago", entry.Message})
	}
	return rows
}

func overrideRows(overrides []gates.Override, now time.Time) [][]string {
	rows := [][]string{{"OVERRIDE", "HOLDS", "NODES", "WHEN", "AUTHOR", "REASON"}}
	for _, o := range overrides {
		if !o.Until.After(now) {
			continue
		}
		when := "until " + words.Time(o.Until)
		if o.From.After(now) {
			when = "from " + words.Time(o.From) + " " + when
		}
		holds := cmp.Or(strings.Join(o.Gates, ", "), "all gates") + " " + string(o.State)
		rows = append(rows, []string{o.Name, holds, cmp.Or(words.Sorted(o.Nodes), "all"), when, o.Author, o.Reason})
	}
	return rows
}

func rebootRows(nodes []*corev1.Node, now time.Time) [][]string {
	rows := [][]string{{"NODE", "REBOOT", "FOR", "WHY IT WAITS"}}
	for _, node := range nodes {
		switch mark := rebootmark.Of(node); {
		case mark.IsRequired():
			rows = append(rows, []string{node.Name, "required", ageOf(mark.RequiredSince, now), cmp.Or(kube.NodeCondition(node, rebootmark.Condition).Message, "-")})
		case mark.IsUnknown():
			rows = append(rows, []string{node.Name, "unknown", ageOf(mark.UnknownSince, now), mark.Problem})
		}
	}
	return rows
}

func describeRebootCheck(schedule *v1alpha1.UpgradeSchedule, now time.Time) string {
	switch last := schedule.Status.LastRebootCheckTime; {
	case !runstate.ChecksReboots(schedule):
		return fmt.Sprintf("Schedule %s cannot look for pending reboots, since its executor reads no sentinel.", schedule.Name)
	case last == nil:
		return fmt.Sprintf("Schedule %s has not finished its first look for pending reboots.", schedule.Name)
	default:
		return fmt.Sprintf("Schedule %s last looked for pending reboots %s ago.", schedule.Name, ageOf(last.Time, now))
	}
}
