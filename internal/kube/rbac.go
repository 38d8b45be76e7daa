package kube

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// AccountUser is the user name of a service account.
func AccountUser(namespace, name string) string {
	return "system:serviceaccount:" + namespace + ":" + cmp.Or(name, "default")
}

// ImpliedGroups are the groups that the API server gives to user, whoever vouches for them.
func ImpliedGroups(user string) []string {
	groups := []string{"system:authenticated"}
	if account, is := strings.CutPrefix(user, "system:serviceaccount:"); is {
		namespace, _, _ := strings.Cut(account, ":")
		groups = append(groups, "system:serviceaccounts", "system:serviceaccounts:"+namespace)
	}
	return groups
}

// WhoAmI asks the API server who the client is.
func WhoAmI(ctx context.Context, client kubernetes.Interface) (user string, groups []string, err error) {
	review, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "", nil, fmt.Errorf("asking the cluster who this client is: %w", err)
	}
	return review.Status.UserInfo.Username, review.Status.UserInfo.Groups, nil
}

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
