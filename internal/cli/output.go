package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// format is the value of --output. Empty means text for people.
type format string

const (
	formatText format = ""
	formatJSON format = "json"
	formatYAML format = "yaml"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "json|yaml" }

func (f *format) Set(value string) error {
	if format(value) != formatJSON && format(value) != formatYAML {
		return errors.New("use json or yaml")
	}
	*f = format(value)
	return nil
}

// withOutputFlag gives cmd the flag that sets a.output.
func (a *app) withOutputFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().VarP(&a.output, "output", "o", "Print the result as json or yaml")
	offerFlagValues(cmd, "output", string(formatJSON), string(formatYAML))
	return cmd
}

// print writes value as JSON or YAML.
func (a *app) print(value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	data = append(data, '\n')
	if err == nil && a.output == formatYAML {
		data, err = yaml.JSONToYAML(data)
	}
	if err != nil {
		return fmt.Errorf("encoding the result: %w", err)
	}
	_, err = a.out.Write(data)
	return err
}

// printRun writes a run as kubectl get -o would, and nothing without --output.
func (a *app) printRun(run *v1alpha1.ClusterUpgrade) error {
	if a.output == formatText {
		return nil
	}
	return a.print(forExport(run, "ClusterUpgrade"))
}

// forExport puts back the kind that a typed client drops, and hides what kubectl hides.
func forExport(object client.Object, kind string) client.Object {
	object.GetObjectKind().SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	object.SetManagedFields(nil)
	return object
}

// textOut is where text for people goes, which must not mix with JSON or YAML.
func (a *app) textOut() io.Writer {
	if a.output == formatText {
		return a.out
	}
	return a.errOut
}

func (a *app) warn(text string) { fmt.Fprintln(a.errOut, "warning:", printable(text)) }

// printable makes outside text safe for one line of a terminal: it can neither
// send escape sequences, nor reorder or forge lines.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// printableLines is printable for text that keeps its line breaks.
func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}

// printTable aligns rows as kubectl does. Every cell is made printable.
func printTable(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

func printTimedLine(out io.Writer, line string) {
	fmt.Fprintf(out, "%s  %s\n", time.Now().Format(time.TimeOnly), line)
}

const eraseLine = "\r\x1b[K"

// terminalWidth is zero unless out is a terminal that understands escape sequences.
func terminalWidth(out io.Writer) int {
	if live, ok := out.(*liveWriter); ok {
		out = live.out
	}
	file, ok := out.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return 0
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err == nil && width == 0 {
		return 80 // Nobody has told this terminal its size.
	}
	return max(width, 0)
}

func isTerminal(out io.Writer) bool { return terminalWidth(out) > 0 }

type colour string

const (
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
)

// paint colours text if out is a terminal whose user has not opted out.
func paint(out io.Writer, c colour, text string) string {
	if !isTerminal(out) || os.Getenv("NO_COLOR") != "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// liveWriter passes whole lines on. On a terminal it keeps a footer below them, with a running clock.
type liveWriter struct {
	out io.Writer

	mu     sync.Mutex
	footer string
	since  time.Time
	tick   *time.Timer
}

func (w *liveWriter) Write(lines []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.footer != "" {
		fmt.Fprint(w.out, eraseLine)
	}
	defer w.draw()
	return w.out.Write(lines)
}

// setFooter shows text after the time that has passed since a moment.
func (w *liveWriter) setFooter(since time.Time, text string) {
	if !isTerminal(w.out) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.footer, w.since = printable(text), since
	if w.tick == nil {
		w.tick = time.AfterFunc(time.Second, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.draw()
		})
	}
	w.draw()
}

func (w *liveWriter) removeFooter() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.footer != "" {
		w.footer = ""
		fmt.Fprint(w.out, eraseLine)
	}
}

func (w *liveWriter) draw() {
	if w.footer == "" {
		return
	}
	line := []rune(fmt.Sprintf("[%s] %s", max(time.Since(w.since), 0).Round(time.Second), w.footer))
	// A line that wraps could not be erased.
	fmt.Fprint(w.out, eraseLine, string(line[:min(len(line), max(terminalWidth(w.out)-1, 0))]))
	w.tick.Reset(time.Second)
}

// warningPrinter shows each of the API server's warnings once, as kubectl does.
// Under a policy that only warns, they are how the gates answer a cordon.
type warningPrinter struct {
	out  io.Writer
	said sync.Map
}

func (p *warningPrinter) HandleWarningHeader(_ int, _, text string) {
	if _, said := p.said.LoadOrStore(text, true); said {
		return
	}
	line := paint(p.out, yellow, "Warning:") + " " + printable(text)
	if isTerminal(p.out) {
		line = eraseLine + line // The cursor may be in a footer.
	}
	fmt.Fprintln(p.out, line)
}
