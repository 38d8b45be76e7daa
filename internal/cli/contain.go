package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/kube"
)

func newContainCommand(a *app) *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:   "contain NODE --reason TEXT",
		Short: "Keep new pods off a sick node at once, whatever the gates say",
		Long: `Keep new pods off a sick node at once, whatever the gates say, and even while nodegate is down.

It is a cordon for those who may override gates, and is recorded. It evicts nothing, and admits no
drain and no reboot: those must still pass the gates. The node fills the budget until kubectl uncordon.`,
		Example:           `  nodegate contain worker-1 --reason "NFS mounts hang"`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeByPosition(a.nodeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.contain(cmd.Context(), nodeName(args[0]), strings.TrimSpace(reason))
		},
	}
	cmd.Flags().StringVar(&reason, "reason", "", "Why; shown in the status, the history and notifications")
	return cmd
}

func checkReason(reason string) error {
	const maxReason = 256
	switch {
	case reason == "":
		return errors.New("say why, with --reason")
	case len([]rune(reason)) > maxReason:
		return fmt.Errorf("--reason may have at most %d characters", maxReason)
	}
	return nil
}

func (a *app) contain(ctx context.Context, node, reason string) error {
	if err := cmp.Or(checkReason(reason), a.connect()); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	user, err := a.overrider(ctx)
	if err != nil {
		return err
	}
	annotations, _ := json.Marshal(map[string]*string{ // Strings have a JSON form.
		kube.ContainedByAnnotation: &user, kube.ContainedAtAnnotation: new(time.Now().UTC().Format(time.RFC3339Nano)), kube.ContainedForAnnotation: &reason,
		// A run or a request that has cordoned the node must not lift this cordon as its own.
		kube.CordonOwnerAnnotation: nil,
	})
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":%s},"spec":{"unschedulable":true}}`, annotations)
	if _, err := a.clientset.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("containing %s: %w", node, err)
	}
	fmt.Fprintf(a.out, "node/%s contained. Its pods stay, and no new one comes.\nTo end it: kubectl uncordon %[1]s\n", node)
	return nil
}

// overrider is the user's name, if they may override gates. The API server asks the same of the cordon.
func (a *app) overrider(ctx context.Context) (string, error) {
	user, _, err := kube.WhoAmI(ctx, a.clientset)
	if err != nil {
		return "", err
	}
	review, err := a.clientset.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "create", Group: v1alpha1.GroupVersion.Group, Resource: "gateoverrides"},
		},
	}, metav1.CreateOptions{})
	switch {
	case err != nil:
		return "", fmt.Errorf("asking what you may do: %w", err)
	case !review.Status.Allowed:
		return "", fmt.Errorf("%s may not create gateoverrides, which containing a node needs: bind the chart's ClusterRole nodegate-overrider", user)
	}
	return user, nil
}
