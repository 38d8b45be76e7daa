package cli

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// nodeName accepts a name as `kubectl get -o name` prints it.
func nodeName(arg string) string {
	return strings.TrimPrefix(strings.TrimPrefix(arg, "node/"), "nodes/")
}

func (a *app) listNodes(ctx context.Context) ([]metav1.PartialObjectMetadata, error) {
	c, err := a.client()
	if err != nil {
		return nil, err
	}
	nodes := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}}
	if err := c.List(ctx, nodes); err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	return nodes.Items, nil
}

// findNodes catches a mistyped name, for a user who may read nodes.
func findNodes(ctx context.Context, clientset kubernetes.Interface, names []string) error {
	for _, name := range names {
		if _, err := clientset.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); err != nil && !apierrors.IsForbidden(err) {
			return fmt.Errorf("reading the node: %w", err)
		}
	}
	return nil
}
