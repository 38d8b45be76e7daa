package admission

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kube"
)

// WhyNotDrain says why the client may not drain a node that is cordoned already, of which the webhook sees no cordon.
// What cannot be read holds nothing, since a drain needs neither an install nor the right to see its state.
func WhyNotDrain(ctx context.Context, client kubernetes.Interface, namespace, name string) string {
	node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil || !node.Spec.Unschedulable {
		return ""
	}
	if why := heldByAnother(ctx, client, namespace, node); why != "" {
		return why
	}
	return refusedEviction(ctx, client, name)
}

// heldByAnother is about the host: the node is contained, or another actor was admitted to it.
func heldByAnother(ctx context.Context, client kubernetes.Interface, namespace string, node *corev1.Node) string {
	published, err := ReadPublished(ctx, client, namespace)
	_, isContained := kube.ContainmentOf(node)
	if err != nil || !isContained && len(published.Snapshot.Slots[node.Name].Claims) == 0 {
		return ""
	}
	user, groups, err := kube.WhoAmI(ctx, client)
	if err != nil || IsExempt(ctx, client, namespace, user) {
		return ""
	}
	now := time.Now()
	verdict := published.Decide(gates.Request{Operation: gates.OperationCordon, User: user, Groups: groups, Node: gates.NodeOf(node)}, now, now)
	if verdict.Allowed || !isContained && verdict.ClaimedBy() == "" {
		return ""
	}
	return verdict.Message
}

// refusedEviction asks the webhook beforehand, on a dry run, since a surge moves a pod with no eviction.
func refusedEviction(ctx context.Context, client kubernetes.Interface, node string) string {
	onNode := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String(), Limit: 1}
	pods, err := client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, onNode)
	if err != nil || len(pods.Items) == 0 {
		return ""
	}
	pod := metav1.ObjectMeta{Namespace: pods.Items[0].Namespace, Name: pods.Items[0].Name}
	// Other webhooks learn that it is a dry run only from the query, which the typed client cannot set.
	err = client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		Param("dryRun", metav1.DryRunAll).Body(&policyv1.Eviction{ObjectMeta: pod}).MaxRetries(0).Do(ctx).Error()
	if !apierrors.IsForbidden(err) {
		return ""
	}
	_, why, _ := strings.Cut(err.Error(), `"eviction.nodegate.dev" denied the request: `)
	return why
}
