package cli

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// nodeName accepts a name as `kubectl get -o name` prints it.
func nodeName(arg string) string {
	return strings.TrimPrefix(strings.TrimPrefix(arg, "node/"), "nodes/")
}

// listNodes reads only their metadata.
func (a *app) listNodes(ctx context.Context) ([]metav1.PartialObjectMetadata, error) {
	if err := a.connect(); err != nil {
		return nil, err
	}
	nodes := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}}
	if err := a.client.List(ctx, nodes); err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	return nodes.Items, nil
}

// findNodes catches a mistyped name, for a user who may read nodes.
func (a *app) findNodes(ctx context.Context, names []string) error {
	for _, name := range names {
		if _, err := a.clientset.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); err != nil && !apierrors.IsForbidden(err) {
			return fmt.Errorf("reading the node: %w", err)
		}
	}
	return nil
}
