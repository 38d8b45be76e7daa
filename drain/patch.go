package drain

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
)

// lingerTime is how long a write in flight may go on after its context ends.
const lingerTime = 2 * time.Second

// forWrite gives a write that has begun a moment to finish. An eviction that is
// cut short can use up its PDB for two minutes without removing the pod, and
// a patch that is abandoned can land after the undo.
func forWrite(parent context.Context) (context.Context, context.CancelFunc) {
	if parent.Err() != nil {
		return parent, func() {}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(parent), callTimeout)
	stop := context.AfterFunc(parent, func() { time.AfterFunc(lingerTime, cancel) })
	return ctx, func() { stop(); cancel() }
}

// patch is a JSON merge patch, in which nil removes a key. It always carries a
// resource version, so it applies only to the object that was evaluated.
type patch struct {
	Metadata metadataPatch  `json:"metadata"`
	Spec     *nodeSpecPatch `json:"spec,omitempty"`
}

type metadataPatch struct {
	ResourceVersion string                  `json:"resourceVersion,omitempty"`
	Annotations     map[string]*string      `json:"annotations,omitempty"`
	Labels          map[string]*string      `json:"labels,omitempty"`
	OwnerReferences []metav1.OwnerReference `json:"ownerReferences,omitempty"`
}

type nodeSpecPatch struct {
	Unschedulable *bool `json:"unschedulable"`
}

func annotate(object metav1.Object, key string, value *string) *patch {
	return &patch{Metadata: metadataPatch{
		ResourceVersion: object.GetResourceVersion(),
		Annotations:     map[string]*string{key: value},
	}}
}

func (p *patch) encode() []byte {
	data, _ := json.Marshal(p) // Its fields all have a JSON form.
	return data
}

func patchPod(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, change *patch) (*corev1.Pod, error) {
	ctx, cancel := forWrite(ctx)
	defer cancel()
	return client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, change.encode(), metav1.PatchOptions{FieldManager: fieldManager})
}

// patchNode applies what decide makes of the live node; nil means no change.
func patchNode(ctx context.Context, client kubernetes.Interface, name, manager string, decide func(*corev1.Node) *patch) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		change := decide(node)
		if change == nil {
			return nil
		}
		ctx, cancel := forWrite(ctx)
		defer cancel()
		_, err = client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, change.encode(), metav1.PatchOptions{FieldManager: manager})
		return err
	})
}
