// Package cli is the nodegate command line, one file per command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// exitCode ends a command that has already explained itself.
type exitCode int

const (
	exitError   exitCode = 1
	exitBlocked exitCode = 2
	exitUnknown exitCode = 3
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// Main runs the command that args name and returns the process's exit code.
func Main(args []string, in io.Reader, out, errOut io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal lets a command undo its work; a second one kills it.
	context.AfterFunc(ctx, stop)

	// Without a logger, controller-runtime prints a stack trace when it has something to say.
	log.SetLogger(klog.Background())

	root := newRootCommand(newApp(in, out, errOut))
	if strings.HasPrefix(filepath.Base(args[0]), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl nodegate"}
	}
	root.SetArgs(args[1:])

	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if code, explained := errors.AsType[exitCode](err); explained {
		return int(code)
	}
	fmt.Fprintln(errOut, "error:", printableLines(err.Error()))
	return int(exitError)
}

func newRootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "nodegate",
		Short: "Take Kubernetes nodes out of service only when the cluster can afford it",
		Long: `Take Kubernetes nodes out of service only when the cluster can afford it.

Exit codes: 0 done or open, 1 an error, 2 closed or blocked, 3 unknown.`,
		Example: `  nodegate check worker-1
  nodegate drain worker-1 --dry-run
  nodegate upgrade --to v1.34.3`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.in)
	root.SetOut(a.out)
	root.SetErr(a.errOut)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	a.kube.AddFlags(root.PersistentFlags())

	addGroup(root, "Gates:", newCheckCommand(a), newOverrideCommand(a), newFreezeCommand(a),
		newValidateCommand(a), newImportCommand(a))
	addGroup(root, "Maintenance:", newDrainCommand(a), newPlanCommand(a), newUpgradeCommand(a), newRebootCommand(a))
	addGroup(root, "Runs:", append([]*cobra.Command{newStatusCommand(a), newLogsCommand(a)}, newSteerCommands(a)...)...)
	addGroup(root, "Installation:", newDoctorCommand(a), newServeCommand(a), newVersionCommand(a), newHostCommand(a))
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}
