package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"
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
