package webhook

import (
	"context"
	"encoding/json"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
)

// cluster is what the handlers ask the API server.
type cluster interface {
	pod(ctx context.Context, namespace, name string) (*corev1.Pod, error)
	mayChangeNodes(ctx context.Context, user authenticationv1.UserInfo, verb string) (bool, error)
	// plan returns nil if there is no such Plan of system-upgrade-controller.
	plan(ctx context.Context, namespace, name string) (*plan, error)
	jobsOfPlan(ctx context.Context, namespace, name string) ([]batchv1.Job, error)
}

type liveCluster struct{ client kubernetes.Interface }

func (c liveCluster) pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	return c.client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
}

func (c liveCluster) mayChangeNodes(ctx context.Context, user authenticationv1.UserInfo, verb string) (bool, error) {
	review, err := c.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User: user.Username, Groups: user.Groups, ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: "nodes"},
		},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

func (c liveCluster) plan(ctx context.Context, namespace, name string) (*plan, error) {
	data, err := c.client.Discovery().RESTClient().Get().AbsPath("/apis/upgrade.cattle.io/v1").Namespace(namespace).Resource("plans").Name(name).DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return nil, nil //nolint:nilnil // As the interface says.
	} else if err != nil {
		return nil, err
	}
	found := &plan{}
	return found, json.Unmarshal(data, found)
}

func (c liveCluster) jobsOfPlan(ctx context.Context, namespace, name string) ([]batchv1.Job, error) {
	list, err := c.client.BatchV1().Jobs(namespace).List(ctx, metav1.ListOptions{LabelSelector: labels.Set{sucPlanLabel: name}.String()})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}
