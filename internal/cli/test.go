package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/internal/policytest"
	"github.com/nodegate/nodegate/internal/words"
)

const formatJUnit format = "junit"

func newTestCommand(a *app) *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "test FILE...",
		Short: "Test a policy against cases, offline",
		Long: `Test a policy against cases, with the server's own code and no cluster.

A FILE may be a folder, which is searched for test files, or - for standard input.

Exit codes: 0 every case held, 2 one did not, 1 an error or no case ran.`,
		Example: `  nodegate test policy_test.yaml
  nodegate test policies -o junit > report.xml`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				return errors.New("give test files or folders, as in: nodegate test policy_test.yaml")
			}
			switch chosen := format(output); chosen {
			case "text":
			case formatJSON, formatYAML, formatJUnit:
				a.output = chosen
			default:
				return errors.New("--output: use text, json, yaml or junit")
			}
			return a.test(cmd.Context(), paths)
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "text", "Print the results as text, json, yaml or junit")
	offerFlagValues(cmd, "output", "text", string(formatJSON), string(formatYAML), string(formatJUnit))
	return cmd
}

func (a *app) test(ctx context.Context, paths []string) (err error) {
	runner := policytest.NewRunner(a.namespace())
	for _, path := range paths {
		if path != "-" {
			runner.RunPath(ctx, path)
			continue
		}
		text, err := a.readFileUpTo(path, policytest.MaxFileSize)
		if err != nil {
			return err
		}
		runner.Run(ctx, inputName(path), text)
	}
	report := &runner.Report
	for _, fault := range report.Errors {
		printProblem(a.errOut, fault.File, fault.Problem)
	}
	switch a.output {
	case formatText:
		err = printTestReport(a.out, report)
	case formatJUnit:
		err = printJUnit(a.out, report)
	default:
		err = a.print(report)
	}
	switch {
	case err != nil:
		return err
	case len(report.Errors) > 0 || len(report.Cases) == 0:
		return exitError
	case report.Failed > 0:
		return exitBlocked
	}
	return nil
}

func printTestReport(out io.Writer, report *policytest.Report) error {
	var text strings.Builder
	for i := range report.Cases {
		result := &report.Cases[i]
		if i == 0 || result.File != report.Cases[i-1].File {
			fmt.Fprintln(&text, printable(result.File))
		}
		if result.Passed {
			fmt.Fprintf(&text, "%s    %s\n", paint(out, green, "ok"), printable(result.Name))
			continue
		}
		fmt.Fprintf(&text, "%s  %s (%s)\n\n%s\n", paint(out, red, "FAIL"), printable(result.Name), placeOf(result.File, result.Line), describeFailure(result))
	}
	fmt.Fprintf(&text, "%d passed, %d failed", report.Passed, report.Failed)
	if len(report.Errors) > 0 {
		text.WriteString(", " + words.Count(len(report.Errors), "error"))
	}
	_, err := fmt.Fprintln(out, text.String())
	return err
}

func describeFailure(result *policytest.Result) string {
	rows := [][]string{{"", "CHECK", "EXPECTED", "GOT", "DETAIL"}}
	for _, check := range result.Checks {
		row := []string{"", check.What, check.Expected, check.Got, check.Evidence}
		if check.Expected == "" {
			row[2] = "-"
		}
		if !check.Passed {
			row[0] = "  >"
		}
		rows = append(rows, row)
	}
	var text strings.Builder
	_ = printTable(&text, rows) // A builder takes any write.
	if result.Message != "" {
		fmt.Fprintf(&text, "\n      The answer: %s\n", printable(result.Message))
	}
	return text.String()
}
