package cli

import (
	"context"
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/nodegate/nodegate/drain"
)

const (
	// drainOwner is the same for every run of the command, so that a second run
	// takes over from one that was killed.
	drainOwner = "nodegate drain"
	// drainedOwner holds the cordon once a drain has succeeded. The node may then
	// be under repair, so a later drain that fails must not lift it.
	drainedOwner = "nodegate drain (done)"

	drainUndone = "Its surges are undone, and its cordon if that was ours."
)

// keepCordon hands our cordon to drainedOwner, and leaves any other alone.
func keepCordon(ctx context.Context, client kubernetes.Interface, name string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil || drain.CordonOwner(node) != drainOwner {
			return err
		}
		patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
			ResourceVersion: node.ResourceVersion,
			Annotations:     map[string]string{drain.OwnerAnnotation: drainedOwner},
		}})
		if err != nil {
			return err
		}
		_, err = client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
}
