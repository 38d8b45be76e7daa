package admission

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/kube"
)

// Check asks, from outside the server, what it would answer. It changes nothing.
type Check struct {
	Client    kubernetes.Interface
	Namespace string
	// Read returns what to decide by: [ReadPublished], or the same from a policy of the caller's.
	Read func(context.Context) (*Published, error)
	// Request lacks its Node. For an upgrade or a reboot, its user is the author of a run that has yet to be created.
	Request gates.Request
	// Node is empty for the cluster as a whole.
	Node string
	// Exempt is true of a user whose requests never reach nodegate; see [IsExempt].
	Exempt bool
}

// Decide gives the verdict as of now, or of another time if at is not nil.
func (c *Check) Decide(ctx context.Context, at *time.Time) (gates.Verdict, error) {
	if c.Exempt {
		return gates.Verdict{
			Allowed: true, State: gates.Open, Basis: gates.BasisExempt, Action: gates.Allow,
			Message: c.Request.User + " is in the chart's webhook.exemptUsers, so no gate is asked",
		}, nil
	}
	state, err := c.Read(ctx)
	if err != nil {
		return gates.Verdict{}, err
	}
	var node *corev1.Node
	if c.Node != "" {
		if node, err = c.Client.CoreV1().Nodes().Get(ctx, c.Node, metav1.GetOptions{}); err != nil {
			return gates.Verdict{}, fmt.Errorf("reading the node: %w", err)
		}
	}
	request := c.Request
	if request.Node = gates.NodeOf(node); request.Operation.IsOwnWork() {
		request = slots.RunRequest(request.Operation, "", node, c.Namespace, state.ServiceAccount)
		request.Author = c.Request.User
	}
	now := time.Now()
	return state.Decide(request, now, ptr.Deref(at, now)), nil
}

// IsExempt reads the chart's note on the policy. Whoever cannot is judged by the gates, which is the safe error.
func IsExempt(ctx context.Context, client kubernetes.Interface, namespace, user string) bool {
	var users []string
	policy, err := client.CoreV1().ConfigMaps(namespace).Get(ctx, PolicyName, metav1.GetOptions{})
	return err == nil && json.Unmarshal([]byte(policy.Annotations["nodegate.dev/exempt-users"]), &users) == nil && slices.Contains(users, user)
}

// HeldByAnother says why the client may not drain a node that another actor was admitted to, or is empty. A node
// that is cordoned already needs no cordon, so the webhook cannot say it. What cannot be read holds nothing,
// since a drain needs neither an install nor the right to see its state.
func HeldByAnother(ctx context.Context, client kubernetes.Interface, namespace, name string) string {
	node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil || !node.Spec.Unschedulable {
		return ""
	}
	published, err := ReadPublished(ctx, client, namespace)
	if err != nil || len(published.Snapshot.Slots[name].Claims) == 0 {
		return ""
	}
	user, groups, err := kube.WhoAmI(ctx, client)
	if err != nil || IsExempt(ctx, client, namespace, user) {
		return ""
	}
	now := time.Now()
	verdict := published.Decide(gates.Request{Operation: gates.OperationCordon, User: user, Groups: groups, Node: gates.NodeOf(node)}, now, now)
	if verdict.Allowed || verdict.ClaimedBy() == "" {
		return ""
	}
	return verdict.Message
}
