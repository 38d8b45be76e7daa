package kube

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// RemoveAnnotations takes these keys off a Node. Unless version is empty, it conflicts if the Node has changed since.
func RemoveAnnotations(ctx context.Context, client kubernetes.Interface, node, version string, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	var removed []string
	for _, key := range keys {
		removed = append(removed, fmt.Sprintf("%q:null", key))
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%s}}}`, version, strings.Join(removed, ","))
	_, err := client.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
