package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runclient"
	"github.com/nodegate/nodegate/internal/runstate"
)

type takeOptions struct {
	spec      v1alpha1.NodeRequestSpec
	onBlocked string
	yes, wait bool
}

func newTakeCommand(a *app) *cobra.Command {
	var o takeOptions
	cmd := &cobra.Command{
		Use:   "take NODE --reason TEXT",
		Short: "Get in line for a node, to have it drained and kept for you",
		Long: `Get in line for a node, to have it drained and kept for you until you release it.

It shows the forecast, and asks first if a workload would be down or lost. Then it creates a
NodeRequest. The controller waits for the gates of your own rule, and drains with your own rights.
If you have asked for the node already, that request is followed.

Exit codes: 0 asked for, or with --wait drained; 1 an error; 2 blocked, or the request has ended.`,
		Example: `  nodegate take worker-1 --reason "replace the second disk" --wait
  nodegate release worker-1`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeByPosition(a.nodeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.spec.Node = nodeName(args[0])
			return a.take(cmd.Context(), &o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.spec.Reason, "reason", "", "Why; shown in the status, the history and notifications")
	flags.BoolVar(&o.wait, "wait", false, "Follow the request until the node is drained")
	flags.BoolVarP(&o.yes, "yes", "y", false, "Go on without asking")
	addConsentFlags(cmd, &o.onBlocked, &o.spec.Force, &o.spec.DeleteEmptyDirData)
	return a.withOutputFlag(cmd)
}

func (o *takeOptions) readFlags() error {
	o.spec.Reason = strings.TrimSpace(o.spec.Reason)
	if err := checkReason(o.spec.Reason); err != nil {
		return err
	}
	actions, err := drain.ParseActions(o.onBlocked)
	if err != nil {
		return fmt.Errorf("--on-blocked: %w", err)
	}
	for _, action := range actions {
		o.spec.OnBlocked = append(o.spec.OnBlocked, v1alpha1.BlockedAction(action))
	}
	return nil
}

func (a *app) take(ctx context.Context, o *takeOptions) error {
	if err := cmp.Or(o.readFlags(), a.connect()); err != nil {
		return err
	}
	own, _, err := a.requestsFor(ctx, o.spec.Node)
	if err != nil {
		return err
	}
	own = slices.DeleteFunc(own, func(r *v1alpha1.NodeRequest) bool {
		return r.DeletionTimestamp != nil || r.Status.Phase == v1alpha1.RequestEnded
	})
	var request *v1alpha1.NodeRequest
	switch {
	case len(own) == 0:
		if request, err = a.createRequest(ctx, o); err != nil {
			return err
		}
	case !asksTheSame(&own[0].Spec, &o.spec):
		return fmt.Errorf("your request %s for %s has another reason or other flags: release it first", own[0].Name, o.spec.Node)
	default:
		request = own[0]
		fmt.Fprintf(a.textOut(), "noderequest.nodegate.dev/%s exists already\n", request.Name)
	}
	if !o.wait {
		fmt.Fprintf(a.textOut(), "Wait for it with: kubectl wait noderequest/%s --for=condition=Drained --timeout=24h\n", request.Name)
		return a.printRequest(request)
	}
	err = a.followRequest(ctx, request, func(status *v1alpha1.NodeRequestStatus) bool {
		return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.DrainedCondition) || status.Phase == v1alpha1.RequestEnded || request.DeletionTimestamp != nil
	})
	if err == nil && (request.Status.Phase != v1alpha1.RequestDrained || request.DeletionTimestamp != nil) {
		fmt.Fprintf(a.errOut, "node/%s is not yours.\n", request.Spec.Node)
		err = exitBlocked
	}
	return cmp.Or(a.printRequest(request), err)
}

// asksTheSame tells a command that is repeated from other work under a shared login.
func asksTheSame(a, b *v1alpha1.NodeRequestSpec) bool {
	return a.Reason == b.Reason && a.Force == b.Force && a.DeleteEmptyDirData == b.DeleteEmptyDirData &&
		slices.Equal(runstate.BlockedActions(a.OnBlocked), runstate.BlockedActions(b.OnBlocked))
}

// requestsFor parts the requests for a node into the user's own, and those of others.
func (a *app) requestsFor(ctx context.Context, node string) (own, others []*v1alpha1.NodeRequest, err error) {
	all, err := runclient.ListRequests(ctx, a.client)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	user, _, err := kube.WhoAmI(ctx, a.clientset)
	for _, request := range all {
		switch {
		case request.Spec.Node != node:
		case request.Spec.Author.User == user:
			own = append(own, request)
		default:
			others = append(others, request)
		}
	}
	return own, others, err
}

func (a *app) createRequest(ctx context.Context, o *takeOptions) (*v1alpha1.NodeRequest, error) {
	const longestPrefix = 57
	prefix := strings.TrimRight(o.spec.Node[:min(len(o.spec.Node), longestPrefix)], ".-") + "-"
	request := &v1alpha1.NodeRequest{ObjectMeta: metav1.ObjectMeta{GenerateName: prefix}, Spec: o.spec}
	forecast, err := a.forecastTake(ctx, request)
	if err != nil {
		return nil, err
	}
	if err := printDrainForecast(a.textOut(), forecast); err != nil {
		return nil, err
	}
	if len(forecast.In(drain.Blocked)) > 0 {
		fmt.Fprintln(a.errOut, "No request was made.")
		return nil, exitBlocked
	}
	if !o.yes && slices.ContainsFunc(forecast.Pods, func(pod drain.Verdict) bool { return pod.Impact == drain.ImpactDown || pod.Impact == drain.ImpactLost }) {
		fmt.Fprintf(a.errOut, "A workload would be down or lost. Take %s? [y/N] ", o.spec.Node)
		if err := awaitYes(ctx, a.in, "no request was made"); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := a.client.Create(ctx, request); err != nil {
		return nil, fmt.Errorf("creating the request: %w", err)
	}
	fmt.Fprintf(a.textOut(), "noderequest.nodegate.dev/%s created\n", request.Name)
	return request, nil
}

// forecastTake first tries the request, so that a lack of rights does not come to light only after the question.
func (a *app) forecastTake(ctx context.Context, request *v1alpha1.NodeRequest) (drain.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, 4*requestTimeout)
	defer cancel()
	node, err := a.clientset.CoreV1().Nodes().Get(ctx, request.Spec.Node, metav1.GetOptions{})
	if err != nil {
		return drain.Result{}, fmt.Errorf("reading the node: %w", err)
	}
	if err := a.client.Create(ctx, request.DeepCopy(), client.DryRunAll); err != nil {
		return drain.Result{}, fmt.Errorf("checking the request: %w", err)
	}
	return drain.Forecast(ctx, a.clientset, node.Name, runstate.RequestDrain(&request.Spec, node))
}

func (a *app) printRequest(request *v1alpha1.NodeRequest) error {
	if a.output == formatText {
		return nil
	}
	return a.print(forExport(request, "NodeRequest"))
}

// followRequest prints a line for each change.
func (a *app) followRequest(ctx context.Context, request *v1alpha1.NodeRequest, isOver func(*v1alpha1.NodeRequestStatus) bool) error {
	last := ""
	err := runclient.FollowRequest(ctx, a.client, request, func() bool {
		if line := describeRequest(request, time.Now()); line != last {
			printTimedLine(a.textOut(), printable(line))
			last = line
		}
		return isOver(&request.Status)
	})
	if ctx.Err() != nil {
		fmt.Fprintf(a.errOut, "\nStopped following. The request goes on in the cluster: nodegate status\n")
		return exitError
	}
	return err
}

func describeRequest(request *v1alpha1.NodeRequest, now time.Time) string {
	switch status := &request.Status; {
	case status.Phase == "":
		return runclient.Unanswered(request, now)
	case status.Place > 0:
		return fmt.Sprintf("Waiting, number %d in line: %s", status.Place, status.Message)
	default:
		return fmt.Sprintf("%s: %s", status.Reason, status.Message)
	}
}
