package runclient

import (
	"context"
	"errors"
	"fmt"

	"github.com/nodegate/nodegate/internal/finalizer"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/sleep"
)

var errNoRequests = errors.New("this cluster has no NodeRequest kind: install nodegate's chart with upgrader.enabled, or check --context")

// ListRequests returns every NodeRequest, in the order of the line.
func ListRequests(ctx context.Context, c client.Reader) ([]*v1alpha1.NodeRequest, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var list v1alpha1.NodeRequestList
	if err := c.List(ctx, &list); meta.IsNoMatchError(err) {
		return nil, errNoRequests
	} else if err != nil {
		return nil, fmt.Errorf("listing requests: %w", err)
	}
	return runstate.InLineOrder(kube.PointersTo(list.Items)), nil
}

// ErrRequestDeleted ends the following of a request.
var ErrRequestDeleted = errors.New("the request was deleted")

// FollowRequest keeps request up to date until isOver. It sits out an API server that is away, as it is while its own node is taken.
// The watch begins at the version that the caller has, so that the last state of a request which goes at once is seen.
func FollowRequest(ctx context.Context, c client.WithWatch, request *v1alpha1.NodeRequest, isOver func() bool) error {
	for !isOver() {
		if err := watchRequest(ctx, c, request, isOver); err != nil || isOver() {
			return err
		}
		if err := sleep.For(ctx, PollInterval); err != nil {
			return err
		}
	}
	return nil
}

func watchRequest(ctx context.Context, c client.WithWatch, request *v1alpha1.NodeRequest, isOver func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, followRound)
	defer cancel()
	from := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: request.ResourceVersion}}
	if changes, err := c.Watch(ctx, &v1alpha1.NodeRequestList{}, from, client.MatchingFields{"metadata.name": request.Name}); err == nil {
		defer changes.Stop()
		for event := range changes.ResultChan() {
			latest, ok := event.Object.(*v1alpha1.NodeRequest)
			if !ok {
				break
			}
			*request = *latest
			if isOver() {
				return nil
			} else if event.Type == watch.Deleted {
				return ErrRequestDeleted
			}
		}
	}
	// If only the watch fails, this amounts to polling.
	latest := &v1alpha1.NodeRequest{}
	switch err := c.Get(ctx, client.ObjectKeyFromObject(request), latest); {
	case IsGone(err) || err == nil && latest.UID != request.UID:
		return ErrRequestDeleted
	case err == nil:
		*request = *latest
	}
	return nil
}

// EndRequests is for an uninstall. It leaves each node as it is, since the machine may be in pieces, and tells of each request.
func EndRequests(ctx context.Context, c client.Client, ended func(*v1alpha1.NodeRequest)) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		all, err := ListRequests(ctx, c)
		if err != nil && !errors.Is(err, errNoRequests) {
			return err
		}
		for _, request := range all {
			if err := endRequest(ctx, c, request, ended); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
		return nil
	})
}

func endRequest(ctx context.Context, c client.Client, request *v1alpha1.NodeRequest, ended func(*v1alpha1.NodeRequest)) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if request.Status.Phase != v1alpha1.RequestEnded {
		request.Enter(v1alpha1.RequestEnded, v1alpha1.RequestUninstalled, "nodegate was uninstalled; if the node is cordoned, uncordon it once it is well", metav1.Now())
		if err := c.Status().Update(ctx, request); err != nil {
			return fmt.Errorf("ending request %s: %w", request.Name, err)
		}
		ended(request)
	}
	return finalizer.Remove(ctx, c, request, v1alpha1.ReleaseFinalizer)
}
