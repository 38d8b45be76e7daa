package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/internal/doctor"
)

const doctorTimeout = time.Minute

func newDoctorCommand(a *app) *cobra.Command {
	return a.withOutputFlag(&cobra.Command{
		Use:   "doctor",
		Short: "Check the install, and look for what will get in a drain's way",
		Long: `Check the install, and look for what will get in a drain's way.

It changes nothing: its cordon and its privileged pod are dry runs. A check that
you lack the permission for is reported as unknown, and the others go on.

Exit codes: 0 nothing worse than a warning, 1 an error, 2 a check failed,
3 a check could not be made.`,
		Example: `  nodegate doctor
  nodegate doctor -n platform -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.doctor(cmd.Context()) },
	})
}

func (a *app) doctor(ctx context.Context) error {
	if err := a.connect(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, doctorTimeout)
	defer cancel()
	facts, err := doctor.Gather(ctx, a.clientset, a.client, a.namespace())
	if err != nil {
		return err
	}
	report := doctor.Examine(facts)
	if a.output == formatText {
		printFindings(a.out, report.Findings)
	} else if err := a.print(report); err != nil {
		return err
	}
	switch report.Level {
	case doctor.Fail:
		return exitBlocked
	case doctor.Unknown:
		return exitUnknown
	default:
		return nil
	}
}

func printFindings(out io.Writer, findings []doctor.Finding) {
	colours := map[doctor.Level]colour{doctor.OK: green, doctor.Warn: yellow, doctor.Unknown: yellow, doctor.Fail: red}
	for _, finding := range findings {
		level := string(finding.Level)
		if finding.Level != doctor.OK {
			level = strings.ToUpper(level)
		}
		fmt.Fprintf(out, "%s  %-14s  %s\n", paint(out, colours[finding.Level], fmt.Sprintf("%-7s", level)), finding.Check, printable(finding.Message))
		if finding.Remedy != "" {
			fmt.Fprintf(out, "%25s-> %s\n", "", printable(finding.Remedy))
		}
	}
}
