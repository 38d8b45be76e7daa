package requests

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

type action = authorizationv1.ResourceAttributes

// authorRights lets through only what the API server says that an author may do. Impersonation
// would do the same, and would need the right to act as anybody. One lasts for a pass.
type authorRights struct {
	author   *v1alpha1.Author
	reviewer kubernetes.Interface
	next     http.RoundTripper
	// allowed holds a bool for each action that has been reviewed.
	allowed sync.Map
}

func newAuthorRights(env *Env, author *v1alpha1.Author) *authorRights {
	return &authorRights{author: author, reviewer: env.Clientset, next: env.HTTPClient.Transport}
}

func (a *authorRights) client(config *rest.Config) (kubernetes.Interface, error) {
	return kubernetes.NewForConfigAndClient(config, &http.Client{Transport: a})
}

// check returns a Forbidden error for what the author may not do.
func (a *authorRights) check(ctx context.Context, wanted action) error {
	if allowed, err := a.review(ctx, wanted); allowed || err != nil {
		return err
	}
	what := wanted.Verb + " " + strings.TrimSuffix(wanted.Resource+"/"+wanted.Subresource, "/")
	if wanted.Namespace != "" {
		what += " in " + wanted.Namespace
	}
	return apierrors.NewForbidden(schema.GroupResource{Group: wanted.Group, Resource: wanted.Resource}, wanted.Name, fmt.Errorf("%s may not %s", a.author.User, what))
}

// review asks the API server once about each action.
func (a *authorRights) review(ctx context.Context, wanted action) (allowed bool, err error) {
	if answer, known := a.allowed.Load(wanted); known {
		return answer == true, nil
	}
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: a.author.User, UID: a.author.UID, Groups: a.author.Groups, ResourceAttributes: &wanted, Extra: map[string]authorizationv1.ExtraValue{},
	}
	for key, values := range a.author.Extra {
		spec.Extra[key] = values
	}
	review, err := a.reviewer.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	if err != nil {
		// Not wrapped: a refusal of the review is no refusal of the author.
		return false, errors.New("asking what the author may do: " + err.Error())
	}
	a.allowed.Store(wanted, review.Status.Allowed)
	return review.Status.Allowed, nil
}

var apiPaths = apirequest.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// RoundTrip answers as the API server would have answered the author.
func (a *authorRights) RoundTrip(request *http.Request) (*http.Response, error) {
	info, err := apiPaths.NewRequestInfo(request)
	if err == nil {
		err = a.check(request.Context(), action{
			Verb: info.Verb, Group: info.APIGroup, Resource: info.Resource, Subresource: info.Subresource, Namespace: info.Namespace, Name: info.Name,
		})
	}
	if err == nil {
		return a.next.RoundTrip(request)
	}
	if request.Body != nil {
		_ = request.Body.Close()
	}
	refusal, isRefusal := errors.AsType[*apierrors.StatusError](err)
	if !isRefusal {
		return nil, err
	}
	refusal.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	body, err := json.Marshal(refusal.ErrStatus)
	return &http.Response{
		StatusCode: http.StatusForbidden, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(body)), Request: request,
	}, err
}
