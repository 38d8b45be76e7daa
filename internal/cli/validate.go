package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gates"
)

func newValidateCommand(a *app) *cobra.Command {
	return a.withOutputFlag(&cobra.Command{
		Use:   "validate FILE",
		Short: "Check a policy file, offline",
		Long: `Check a policy, bare or inside a ConfigMap, and report all its faults at once.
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
	if a.output != formatText {
		return a.print(policy)
	}
	_, err = fmt.Fprintf(a.out, "%s is valid (gates: %d, rules: %d, action: %s)\n", inputName(file), len(policy.Gates), len(policy.Rules), policy.Action)
	return err
}

// reportProblems uses the file:line form that editors and CI systems link.
func (a *app) reportProblems(file string, problems gates.Problems) error {
	if a.output != formatText {
		return cmp.Or[error](a.print(map[string]gates.Problems{"problems": problems}), exitError)
	}
	for _, problem := range problems {
		place := inputName(file)
		if problem.Line > 0 {
			place += fmt.Sprintf(":%d", problem.Line)
		}
		problem.Line = 0
		fmt.Fprintf(a.errOut, "%s: %s\n", place, problem)
	}
	return exitError
}

// readFileUpTo reads a file, or standard input for "-". It stops one byte past
// the limit, which is enough for a parser to refuse it.
func (a *app) readFileUpTo(file string, limit int64) ([]byte, error) {
	if file == "-" {
		return io.ReadAll(io.LimitReader(a.in, limit+1))
	}
	opened, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	return io.ReadAll(io.LimitReader(opened, limit+1))
}

func inputName(file string) string {
	if file == "-" {
		return "standard input"
	}
	return printable(file)
}
