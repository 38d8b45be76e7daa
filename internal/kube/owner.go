package kube

import (
	"context"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// OwnedMeta is the metadata of an object that we create. The chart's Role owns it, so
// an uninstall removes it, and takes away the right to create it again in the same stroke.
func OwnedMeta(ctx context.Context, client kubernetes.Interface, namespace, name, ownerRole string) (metav1.ObjectMeta, error) {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
	if ownerRole == "" {
		return meta, nil
	}
	meta.Labels = map[string]string{"app.kubernetes.io/name": "nodegate"}
	role, err := client.RbacV1().Roles(namespace).Get(ctx, ownerRole, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return meta, nil // Our rights do not come from the chart.
	}
	if err != nil {
		return meta, fmt.Errorf("finding the owner of %s: %w", name, err)
	}
	meta.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "Role", Name: role.Name, UID: role.UID,
	}}
	return meta, nil
}
