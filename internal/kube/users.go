package kube

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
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
