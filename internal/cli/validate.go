package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gates"
)

func newValidateCommand(a *app) *cobra.Command {
	return a.withOutputFlag(&cobra.Command{
		Use:   "validate FILE",
		Short: "Check a policy file, offline",
		Long: `Check a policy, bare or inside a ConfigMap, and report all its faults at once.
It warns of what is well formed and surely unmeant, such as a rule that can never match.
No cluster is needed. FILE may be - for standard input.`,
		Example: `  nodegate validate policy.yaml
  kubectl -n nodegate get configmap nodegate-policy -o yaml | nodegate validate -
  nodegate validate policy.yaml -o yaml    # the policy as nodegate understands it`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give one policy file, or - for standard input")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error { return a.validate(args[0]) },
	})
}

func (a *app) validate(file string) error {
	data, err := a.readFileUpTo(file, gates.MaxPolicySize)
	if err != nil {
		return err
	}
	policy, err := gates.Parse(data)
	if problems, invalid := errors.AsType[gates.Problems](err); invalid {
		return a.reportProblems(file, problems)
	}
	for _, warning := range gates.Warnings(data) {
		fmt.Fprintf(a.errOut, "%s: warning: %s: %s\n", placeOf(file, warning.Line), warning.Path, warning.Message)
	}
	if a.output != formatText {
		return a.print(policy)
	}
	_, err = fmt.Fprintf(a.out, "%s is valid (gates: %d, rules: %d, action: %s)\n", inputName(file), len(policy.Gates), len(policy.Rules), policy.Action)
	return err
}

func (a *app) reportProblems(file string, problems gates.Problems) error {
	if a.output != formatText {
		return cmp.Or[error](a.print(map[string]gates.Problems{"problems": problems}), exitError)
	}
	for _, problem := range problems {
		printProblem(a.errOut, file, problem)
	}
	return exitError
}

func printProblem(out io.Writer, file string, problem gates.Problem) {
	place := placeOf(file, problem.Line)
	problem.Line = 0
	fmt.Fprintf(out, "%s: %s\n", place, printable(problem.String()))
}

// placeOf uses the file:line form that editors and CI systems link.
func placeOf(file string, line int) string {
	if line == 0 {
		return inputName(file)
	}
	return fmt.Sprintf("%s:%d", inputName(file), line)
}
