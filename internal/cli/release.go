package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runclient"
)

func newReleaseCommand(a *app) *cobra.Command {
	wait := true
	cmd := &cobra.Command{
		Use:   "release NODE",
		Short: "Give back a node that you took",
		Long: `Give back a node that you took, or leave the line for it.

It deletes your NodeRequest. The node is verified as after a reboot, and then uncordoned. One that
fails stays cordoned until it is mended, or until you accept it with kubectl uncordon.

Exit codes: 0 released, 1 an error, 2 the node or its workloads have not recovered, 3 the end was not seen.`,
		Example:           "  nodegate release worker-1",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeByPosition(a.nodeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.release(cmd.Context(), nodeName(args[0]), wait)
		},
	}
	cmd.Flags().BoolVar(&wait, "wait", wait, "Follow the request until the node is back, or has failed")
	return cmd
}

func (a *app) release(ctx context.Context, node string, wait bool) error {
	if err := a.connect(); err != nil {
		return err
	}
	own, others, err := a.requestsFor(ctx, node)
	switch {
	case err != nil:
		return err
	case len(own) == 0 && len(others) > 0:
		return fmt.Errorf("the request for %s is that of %s; to end it anyway: kubectl delete noderequest %s", node, others[0].Spec.Author.User, others[0].Name)
	case len(own) == 0:
		return fmt.Errorf("there is no request for %s", node)
	}
	// One that had ended by itself has no release to follow, though it keeps its finalizer for a moment.
	followed := slices.DeleteFunc(slices.Clone(own), func(request *v1alpha1.NodeRequest) bool {
		return !wait || len(request.Finalizers) == 0 || request.Status.Phase == v1alpha1.RequestEnded && request.DeletionTimestamp == nil
	})
	// Those that wait go first, or one of them would take the node at once.
	for _, request := range slices.Backward(own) {
		if err := a.deleteRequest(ctx, request); err != nil {
			return err
		}
	}
	var outcome error
	for _, request := range followed {
		outcome = cmp.Or(outcome, a.awaitRelease(ctx, request))
	}
	return outcome
}

func (a *app) deleteRequest(ctx context.Context, request *v1alpha1.NodeRequest) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := a.client.Delete(ctx, request, client.Preconditions{UID: &request.UID}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting the request: %w", err)
	}
	fmt.Fprintf(a.out, "noderequest.nodegate.dev/%s deleted\n", request.Name)
	if request.Status.Phase == v1alpha1.RequestEnded {
		fmt.Fprintln(a.out, "It had ended:", printable(request.Status.Message))
	}
	return nil
}

func (a *app) awaitRelease(ctx context.Context, request *v1alpha1.NodeRequest) error {
	err := a.followRequest(ctx, request, func(status *v1alpha1.NodeRequestStatus) bool {
		return status.Phase == v1alpha1.RequestEnded || status.Reason == v1alpha1.RequestVerificationFailed
	})
	switch {
	case errors.Is(err, runclient.ErrRequestDeleted):
		fmt.Fprintf(a.errOut, "The request is gone, and how it ended was not seen. Look at: nodegate check %s\n", request.Spec.Node)
		return exitUnknown
	case err == nil && request.Status.Reason != v1alpha1.RequestReleased:
		return exitBlocked
	}
	return err
}
