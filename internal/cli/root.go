// Package cli is the nodegate command line. It parses arguments and prints; packages
// gates, drain, admission, runclient, doctor and server do the work.
//
// Each command has a constructor, which holds its help and flags, and a method of app,
// which runs it. That checks its input, calls connect if it needs the cluster, and prints
// text or what --output asks for. Text from outside goes through printable. A command that
// has explained its own failure returns an exitCode, and [Main] prints any other error.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runclient"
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
	ctx, stop := interruptible()
	defer stop()

	// Without a logger, controller-runtime prints a stack trace when it has something to say.
	log.SetLogger(klog.Background())

	root := newRootCommand(&app{in: in, out: out, errOut: errOut})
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

// interruptible ends at the first signal, which lets a command undo its work. A later one kills it.
func interruptible() (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// nohup asks to go on after the terminal has closed.
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// timeout(1) sends its signal twice.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	return ctx, stop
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
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Name() == "serve" {
				return nil
			}
			// Only the server has a log. Other commands say in their own words what client-go would.
			klog.SetLogger(logr.Discard())
			a.warnings = &warningPrinter{out: a.errOut}
			return refuseBlankFlags(cmd)
		},
	}
	root.SetIn(a.in)
	root.SetOut(a.out)
	root.SetErr(a.errOut)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	a.kubeconfig.addFlags(root.PersistentFlags())

	addGroup(root, "Gates:", newCheckCommand(a), newOverrideCommand(a), newFreezeCommand(a),
		newValidateCommand(a), newTestCommand(a), newImportCommand(a))
	addGroup(root, "Maintenance:", newDrainCommand(a), newTakeCommand(a), newReleaseCommand(a), newContainCommand(a),
		newPlanCommand(a), newUpgradeCommand(a), newRebootCommand(a), newHistoryCommand(a))
	addGroup(root, "Runs:", append([]*cobra.Command{newStatusCommand(a), newLogsCommand(a)}, newRunCommands(a)...)...)
	addGroup(root, "Installation:", newDoctorCommand(a), newWindDownCommand(a), newServeCommand(a), newVersionCommand(a), newHostCommand(a), newSmokeTestCommand(a))
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

const (
	defaultNamespace = "nodegate"
	defaultRelease   = "nodegate"
	// requestTimeout bounds a few requests, since a connection to a rebooting API server just goes quiet.
	requestTimeout = 30 * time.Second
)

// app is what every command shares: the terminal and the way to the cluster.
type app struct {
	in          io.Reader
	out, errOut io.Writer
	output      format
	kubeconfig  kubeconfig
	// warnings is nil where they go to the log.
	warnings rest.WarningHandler

	// connect sets these. The client knows nodegate's own kinds as well as the built-in ones.
	config    *rest.Config
	clientset kubernetes.Interface
	client    client.WithWatch
}

// namespace is where nodegate is installed. The kubeconfig's namespace is
// where the user works, which says nothing about that.
func (a *app) namespace() string {
	return cmp.Or(a.kubeconfig.namespace(), defaultNamespace)
}

// connect makes the clients from the kubeconfig. It sends no request.
func (a *app) connect() error {
	config, err := a.kubeconfig.restConfig()
	if err != nil {
		return err
	}
	// The API server's priority and fairness paces us better than a fixed rate.
	config.QPS = -1
	config.WarningHandler = a.warnings
	config.UserAgent = "nodegate/" + buildVersion()
	a.config = config
	if a.clientset, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	a.client, err = client.NewWithWatch(config, client.Options{Scheme: scheme})
	return err
}

// connectToRuns is how every run command begins, so that each fails early and alike without an install.
func (a *app) connectToRuns(ctx context.Context) (runclient.Runs, error) {
	if err := a.connect(); err != nil {
		return nil, err
	}
	return runclient.List(ctx, a.client)
}
