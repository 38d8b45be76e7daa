package cli

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/maintenance"
)

// heldByAnother says whose admission a drain of the node would use, or is empty. What it cannot
// read holds nothing, since a drain needs neither an install nor the right to see its state.
func (a *app) heldByAnother(ctx context.Context, client kubernetes.Interface, name string) string {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil || !node.Spec.Unschedulable {
		return ""
	}
	published, err := maintenance.ReadPublished(ctx, client, a.namespace())
	if err != nil {
		return ""
	}
	user, groups, err := whoAmI(ctx, client)
	if err != nil || slices.Contains(a.exemptUsers(ctx, client), user) {
		return ""
	}
	return published.HeldByAnother(gates.Request{Operation: gates.OperationCordon, User: user, Groups: groups, Node: gates.NodeOf(node)}, node, time.Now())
}
