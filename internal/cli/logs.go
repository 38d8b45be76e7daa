package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/runclient"
	"github.com/nodegate/nodegate/internal/sleep"
)

// runLogs prints the logs of a run's pods, each once.
type runLogs struct {
	*app
	node   string
	follow bool
	tail   int64

	shown map[types.UID]bool
	// failureShown is true once the log of the Job that failed has been printed.
	failureShown bool
}

func newLogsCommand(a *app) *cobra.Command {
	logs := &runLogs{app: a, shown: map[types.UID]bool{}}
	cmd := &cobra.Command{
		Use:   "logs [RUN] [NODE]",
		Short: "Print what the Jobs of a run printed",
		Long: `Print what the Jobs of a run printed, oldest first. The newest 20 finished Jobs are kept
for a day after the run.

Where a pod's log cannot be read, it prints the output saved with the failure. The host and ssh
executors also keep each log on the node, for when the API server is down.

RUN defaults to the run that has not ended, or else the last one.`,
		Example: `  nodegate logs
  nodegate logs v1-34-3 worker-1 --tail 50
  nodegate logs --follow`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: completeByPosition(a.runNames(runclient.Runs.WithoutPlans), a.nodeNames),
		RunE:              func(cmd *cobra.Command, args []string) error { return logs.run(cmd.Context(), args) },
	}
	cmd.Flags().BoolVarP(&logs.follow, "follow", "f", false, "Keep printing, Job after Job, until the run ends or fails")
	cmd.Flags().Int64Var(&logs.tail, "tail", -1, "Print only so many lines from the end of each log")
	return cmd
}

func (l *runLogs) run(ctx context.Context, args []string) error {
	runs, err := l.connectToRuns(ctx)
	if err != nil {
		return err
	}
	name, node := runAndNode(runs, args)
	run, err := runs.Choose(name, runs.Current())
	if err != nil {
		return err
	}
	l.node = node
	if err := l.printPods(ctx, run); err != nil {
		return err
	}
	if l.follow {
		l.keepPrinting(ctx, run)
	}
	if l.printSavedFailure(run.Status.Failure) || len(l.shown) > 0 || ctx.Err() != nil {
		return nil //nolint:nilerr // Ctrl-C is the usual way to stop following.
	}
	return fmt.Errorf("run %s has no pod%s in namespace %s: none has started, or it has been removed; the host and ssh executors leave every log on the node, under %s",
		run.Name, forNode(node), l.namespace(), host.StateDirectory)
}

func forNode(node string) string {
	if node == "" {
		return ""
	}
	return " for " + node
}

// keepPrinting sits out errors, as the API server is away for a part of every upgrade.
func (l *runLogs) keepPrinting(ctx context.Context, run *v1alpha1.ClusterUpgrade) {
	for !runclient.Settled(run) {
		if sleep.For(ctx, runclient.PollInterval) != nil {
			return
		}
		latest := &v1alpha1.ClusterUpgrade{}
		if err := l.client.Get(ctx, client.ObjectKeyFromObject(run), latest); runclient.IsGone(err) {
			return
		} else if err == nil && l.printPods(ctx, latest) == nil {
			*run = *latest
		}
	}
}

func (l *runLogs) printPods(ctx context.Context, run *v1alpha1.ClusterUpgrade) error {
	list, err := l.clientset.CoreV1().Pods(l.namespace()).List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.RunLabel + "=" + run.Name})
	if err != nil {
		return fmt.Errorf("listing the run's pods: %w", err)
	}
	slices.SortFunc(list.Items, func(x, y corev1.Pod) int {
		return cmp.Or(x.CreationTimestamp.Compare(y.CreationTimestamp.Time), cmp.Compare(x.Name, y.Name))
	})
	for i := range list.Items {
		pod := &list.Items[i]
		node := pod.Annotations[v1alpha1.TargetNodeAnnotation]
		notYet := l.follow && pod.Status.Phase == corev1.PodPending && !runclient.Settled(run)
		if l.shown[pod.UID] || l.node != "" && l.node != node || notYet {
			continue
		}
		l.shown[pod.UID] = true
		printed := false
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			printed = l.printContainer(ctx, pod, container.Name) || printed
		}
		if failure, job := run.Status.Failure, metav1.GetControllerOf(pod); printed && failure != nil && job != nil && job.Name == failure.Job {
			l.failureShown = true
		}
	}
	return nil
}

// printContainer reports whether it had any output to show.
func (l *runLogs) printContainer(ctx context.Context, pod *corev1.Pod, container string) bool {
	fmt.Fprintln(l.out, printable(fmt.Sprintf("==> %s%s (pod %s, container %s) <==",
		pod.Labels[v1alpha1.StepLabel], forNode(pod.Annotations[v1alpha1.TargetNodeAnnotation]), pod.Name, container)))
	report := terminationReport(pod, container)
	lines, err := l.stream(ctx, pod.Name, container)
	if err != nil && ctx.Err() == nil {
		l.warn("reading the pod's log: " + err.Error())
	}
	if lines == 0 && report.Output != "" {
		fmt.Fprintln(l.out, printableLines(strings.TrimRight(report.Output, "\n")))
	}
	if report.Log != "" {
		fmt.Fprintln(l.out, "The whole log is on the node:", printable(report.Log))
	}
	return lines > 0 || report.Output != ""
}

func (l *runLogs) stream(ctx context.Context, pod, container string) (lines int, err error) {
	options := &corev1.PodLogOptions{Container: container, Follow: l.follow}
	if l.tail >= 0 {
		options.TailLines = &l.tail
	}
	log, err := l.clientset.CoreV1().Pods(l.namespace()).GetLogs(pod, options).Stream(ctx)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	// A line longer than the buffer is printed in parts.
	for reader := bufio.NewReaderSize(log, 64<<10); ; lines++ {
		line, _, err := reader.ReadLine()
		if errors.Is(err, io.EOF) {
			return lines, nil
		} else if err != nil {
			return lines, err
		}
		fmt.Fprintln(l.out, printable(string(line)))
	}
}

// terminationReport reads what a container left behind: our own program's report, or a user's text.
func terminationReport(pod *corev1.Pod, container string) (report host.Report) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if ended := status.State.Terminated; status.Name == container && ended != nil {
			if json.Unmarshal([]byte(ended.Message), &report) != nil {
				report.Output = ended.Message
			}
		}
	}
	return report
}

// printSavedFailure prints the failure from the run's status if no pod told of it.
func (l *runLogs) printSavedFailure(failure *v1alpha1.Failure) bool {
	if failure == nil || l.failureShown || l.node != "" && l.node != failure.Node {
		return false
	}
	fmt.Fprintln(l.out, printable(fmt.Sprintf("==> %s%s (saved with the failure) <==", failure.Step, forNode(failure.Node))))
	fmt.Fprintln(l.out, printableLines(strings.TrimSpace(failure.Message+"\n"+failure.Output)))
	return true
}
