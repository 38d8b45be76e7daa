package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/internal/configmap"
	"github.com/nodegate/nodegate/internal/journal"
	"github.com/nodegate/nodegate/internal/words"
)

func newHistoryCommand(a *app) *cobra.Command {
	since, summary := span(7*24*time.Hour), false
	cmd := &cobra.Command{
		Use:   "history [NODE]",
		Short: "Show who took which node, and what was refused or would have been",
		Long: `Show who took which node, when, for how long and what moved; what was refused or would have been;
and which overrides were used. Repeats are one entry with a count. The last 30 days are kept.

With --summary it says what action: enforce would have refused, to whom, and by which gate.`,
		Example: `  nodegate history
  nodegate history worker-1 --since 30d
  nodegate history --summary`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeByPosition(a.nodeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.history(cmd.Context(), nodeName(strings.Join(args, "")), time.Duration(since), summary)
		},
	}
	cmd.Flags().Var(&since, "since", "How far to look back, such as 12h or 30d")
	cmd.Flags().BoolVar(&summary, "summary", false, "Sum up by user and gate")
	return a.withOutputFlag(cmd)
}

func (a *app) readJournal(ctx context.Context) (*journal.Journal, error) {
	return journal.Read(ctx, configmap.Ref{Client: a.clientset, Namespace: a.namespace()})
}

func (a *app) history(ctx context.Context, node string, since time.Duration, summary bool) error {
	if err := a.connect(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stored, err := a.readJournal(ctx)
	if err != nil {
		return err
	}
	now := time.Now().UTC()
	// A node that is gone still has a history. One with neither is misspelt.
	if node != "" && len(stored.Select(node, time.Time{}).Entries) == 0 {
		if err := a.findNodes(ctx, []string{node}); err != nil {
			return err
		}
	}
	selected := stored.Select(node, now.Add(-since))
	switch {
	case summary && a.output != formatText:
		return a.print(selected.Summarize())
	case summary:
		return printSummary(a.out, new(selected.Summarize()), now)
	case a.output != formatText:
		return a.print(selected)
	}
	fmt.Fprintf(a.out, "The history is complete since %s.\n", words.Time(selected.CompleteSince))
	if len(selected.Entries) == 0 {
		fmt.Fprintln(a.out, "Nothing has happened since.")
		return nil
	}
	rows := [][]string{{"TIME", "NODE", "WHAT", "WHO", "DETAILS"}}
	for i := range selected.Entries {
		entry := &selected.Entries[i]
		rows = append(rows, []string{words.Time(entry.From), cmp.Or(entry.Node, "-"), whatHappened(entry, now), entry.Who(), detailsOf(entry)})
	}
	return printTable(a.out, rows)
}

func whatHappened(entry *journal.Entry, now time.Time) string {
	text := map[journal.Kind]string{
		journal.Taken: "taken", journal.Contained: "contained", journal.Refused: string(entry.Operation) + " refused",
		journal.WouldRefuse: string(entry.Operation) + " would be refused", journal.Overridden: "override used", journal.BreakGlass: "break-glass",
		journal.RequestEnded: "request ended",
	}[entry.Kind]
	switch {
	case entry.IsOpen():
		return text + " for " + roughDuration(now.Sub(entry.From)) + " so far"
	case entry.Kind.Lasts():
		return text + " for " + roughDuration(entry.Until.Sub(entry.From))
	case entry.Count > 1:
		return fmt.Sprintf("%s %d times in %s", text, entry.Count, roughDuration(entry.Until.Sub(entry.From)))
	}
	return text
}

func detailsOf(entry *journal.Entry) string {
	var parts []string
	if entry.Override != "" {
		parts = append(parts, entry.Override+" opened "+strings.Join(entry.Gates, ", "))
	}
	if entry.Reason != "" {
		parts = append(parts, strconv.Quote(entry.Reason))
	}
	if entry.Message != "" {
		parts = append(parts, entry.Message)
	}
	if shown := min(len(entry.Moved), 3); shown > 0 {
		moved := "moved " + strings.Join(entry.Moved[:shown], ", ")
		if entry.MovedCount > shown {
			moved += fmt.Sprintf(" and %d more", entry.MovedCount-shown)
		}
		parts = append(parts, moved)
	}
	return cmp.Or(strings.Join(parts, "; "), "-")
}

func printSummary(out io.Writer, s *journal.Summary, now time.Time) error {
	fmt.Fprintf(out, "Since %s (%s), nodes were taken %s through the webhook, and %s by runs and requests.\n",
		words.Time(s.CompleteSince), roughDuration(now.Sub(s.CompleteSince)), words.Count(s.Judged, "time"), words.Count(s.OwnWork, "time"))
	fmt.Fprintf(out, "Refused: %d. Would have been refused: %d. Overrides and break-glass: %d.\n\n", s.Refused, s.WouldRefuse, s.Overridden)
	if len(s.Gates) > 0 {
		rows := [][]string{{"RESULT", "WHO", "GATE", "TIMES", "LAST", "NODES"}}
		for _, row := range s.Gates {
			result := "refused"
			if row.Kind == journal.WouldRefuse {
				result = "would be refused"
			}
			times := strconv.Itoa(row.Count)
			if row.First.Before(s.CompleteSince) {
				times += " since " + words.Time(row.First)
			}
			rows = append(rows, []string{result, row.User, row.Gate, times, words.Time(row.Last), cmp.Or(words.Sorted(row.Nodes), "-")})
		}
		if err := printTable(out, rows); err != nil {
			return err
		}
		fmt.Fprintln(out)
	}
	switch {
	case s.WouldRefuse > 0:
		fmt.Fprintf(out, "action: enforce would have refused %s more. Enforce once each of those is a refusal that you want.\n", words.Count(s.WouldRefuse, "request"))
	case s.Cleared+s.Refused == 0:
		fmt.Fprintln(out, "The webhook has judged nobody in this time, so nothing tells whether it is safe to enforce.")
	default:
		fmt.Fprintln(out, "action: enforce would have refused nothing more in this time.")
	}
	return nil
}
