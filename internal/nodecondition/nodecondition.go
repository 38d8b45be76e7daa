// Package nodecondition writes our conditions on Nodes. Other programs may set the same
// types, so ours are told by their reason, and nobody else's is changed.
package nodecondition

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/nodegate/nodegate/internal/configmap"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/words"
)

// True is a condition of ours that holds. Its reason gets our prefix.
func True(kind corev1.NodeConditionType, reason, message string) corev1.NodeCondition {
	return corev1.NodeCondition{Type: kind, Status: corev1.ConditionTrue, Reason: kube.OwnReasonPrefix + reason, Message: words.Line(message, 600)}
}

// Change is what must be written to one node.
type Change struct {
	node   *corev1.Node
	set    []corev1.NodeCondition
	remove []corev1.NodeConditionType
}

// Diff compares a node's conditions of these kinds with the wanted ones. One with no time is dated now.
func Diff(node *corev1.Node, kinds []corev1.NodeConditionType, wanted []corev1.NodeCondition, now time.Time) (change Change, differs bool) {
	change.node = node
	for _, kind := range kinds {
		have := kube.NodeCondition(node, kind)
		i := slices.IndexFunc(wanted, func(c corev1.NodeCondition) bool { return c.Type == kind })
		switch isOurs := kube.IsOwnCondition(&have); {
		case i < 0 && isOurs:
			change.remove = append(change.remove, kind)
		case i < 0 || !isOurs && have.Status == corev1.ConditionTrue:
		case have.Status != wanted[i].Status || have.Reason != wanted[i].Reason || have.Message != wanted[i].Message:
			next := wanted[i]
			if next.LastHeartbeatTime = metav1.NewTime(now); have.Status == next.Status {
				next.LastTransitionTime = have.LastTransitionTime
			} else if next.LastTransitionTime.IsZero() {
				next.LastTransitionTime = next.LastHeartbeatTime
			}
			change.set = append(change.set, next)
		}
	}
	return change, len(change.set)+len(change.remove) > 0
}

// Writer stores changes.
type Writer struct {
	// state is the ConfigMap on which Retire leaves its note.
	state configmap.Ref
}

// NewWriter is for the install in that namespace.
func NewWriter(client kubernetes.Interface, namespace string) Writer {
	return Writer{configmap.Ref{Client: client, Namespace: namespace, Name: configmap.StateName}}
}

// mostWritten keeps the start of a run over thousands of nodes from crowding out its work.
const mostWritten = 20

// Write stores the first few changes. The caller asks again for the rest.
func (w Writer) Write(ctx context.Context, changes []Change) error {
	if len(changes) == 0 {
		return nil
	}
	if retired, err := w.isRetired(ctx); err != nil || retired {
		return err
	}
	var errs []error
	for i := range changes[:min(len(changes), mostWritten)] {
		errs = append(errs, changes[i].write(ctx, w.state.Client))
	}
	return errors.Join(errs...)
}

// conditionPatch is an item of a strategic merge patch.
type conditionPatch struct {
	corev1.NodeCondition `json:",inline"`

	Directive string `json:"$patch,omitempty"`
}

func (c *Change) write(ctx context.Context, client kubernetes.Interface) error {
	var items []conditionPatch
	for _, condition := range c.set {
		items = append(items, conditionPatch{NodeCondition: condition})
	}
	for _, kind := range c.remove {
		items = append(items, conditionPatch{NodeCondition: corev1.NodeCondition{Type: kind}, Directive: "delete"})
	}
	conditions, _ := json.Marshal(items) // Its fields all have a JSON form.
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"conditions":%s}}`, c.node.UID, conditions)
	_, err := client.CoreV1().Nodes().Patch(ctx, c.node.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: "nodegate-conditions"}, "status")
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("writing the conditions of %s: %w", c.node.Name, err)
	}
	return nil
}

const (
	retiredAnnotation = "nodegate.dev/uninstalling-until"
	// retiredFor outlasts an uninstall, and lets one that was taken back heal.
	retiredFor = 10 * time.Minute
)

// isRetired tells whether an uninstall is under way, so that a mark which is set now would stay for ever.
func (w Writer) isRetired(ctx context.Context) (bool, error) {
	state, err := w.state.Get(ctx)
	if err != nil {
		return false, err
	}
	until, _ := time.Parse(time.RFC3339, state.Annotations[retiredAnnotation]) // With none, it is long past.
	return time.Now().Before(until), nil
}

// Retire stops the server's writes for a while, and removes all our conditions, and the annotations that marks names.
// It returns the cordoned nodes, which are not nil unless they could not be listed.
func (w Writer) Retire(ctx context.Context, marks func(*corev1.Node) []string) ([]*corev1.Node, error) {
	client := w.state.Client
	var errs []error
	note := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, retiredAnnotation, words.Time(time.Now().Add(retiredFor)))
	if _, err := client.CoreV1().ConfigMaps(w.state.Namespace).Patch(ctx, w.state.Name, types.MergePatchType, note, metav1.PatchOptions{}); err != nil && !apierrors.IsNotFound(err) {
		errs = append(errs, fmt.Errorf("telling the server of the uninstall: %w", err))
	}
	nodes := []*corev1.Node{}
	// In pages, since the hook's pod has little memory.
	for page := (metav1.ListOptions{Limit: 200}); ; {
		list, err := client.CoreV1().Nodes().List(ctx, page)
		if err != nil {
			return nil, fmt.Errorf("listing nodes: %w", err)
		}
		for _, node := range kube.PointersTo(list.Items) {
			errs = append(errs, removeAll(ctx, client, node), kube.RemoveAnnotations(ctx, client, node.Name, "", marks(node)...))
			if node.Spec.Unschedulable {
				nodes = append(nodes, node.DeepCopy())
			}
		}
		if page.Continue = list.Continue; page.Continue == "" {
			return nodes, errors.Join(errs...)
		}
	}
}

func removeAll(ctx context.Context, client kubernetes.Interface, node *corev1.Node) error {
	change := Change{node: node}
	for _, condition := range node.Status.Conditions {
		if kube.IsOwnCondition(&condition) {
			change.remove = append(change.remove, condition.Type)
		}
	}
	if len(change.remove) == 0 {
		return nil
	}
	return change.write(ctx, client)
}
