package kube

import (
	"context"

	"k8s.io/client-go/tools/cache"
)

// OnChange adapts one function to an informer. Nil stands for "did not exist".
func OnChange[T any](changed func(old, current *T)) cache.ResourceEventHandler {
	typed := func(object any) *T {
		if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		value, _ := object.(*T)
		return value
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(current any) { changed(nil, typed(current)) },
		UpdateFunc: func(old, current any) { changed(typed(old), typed(current)) },
		DeleteFunc: func(old any) { changed(typed(old), nil) },
	}
}

// RunInformer starts a new informer, which keeps what trim leaves of each object. Trim may be nil.
func RunInformer[T any](ctx context.Context, informer cache.SharedIndexInformer, trim func(*T), changed func(old, current *T)) cache.InformerSynced {
	// Both calls fail only on an informer that has run.
	_ = informer.SetTransform(func(object any) (any, error) {
		if typed, ok := object.(*T); ok && trim != nil {
			trim(typed)
		}
		return object, nil
	})
	registration, _ := informer.AddEventHandler(OnChange(changed))
	go informer.RunWithContext(ctx)
	return registration.HasSynced
}

// PointersTo lets the items of a list be passed around without copying them.
func PointersTo[T any](items []T) []*T {
	pointers := make([]*T, len(items))
	for i := range items {
		pointers[i] = &items[i]
	}
	return pointers
}

// OnEveryReplica is a runnable of controller-runtime that does not wait to lead.
type OnEveryReplica func(context.Context) error

// Start is the manager's.
func (f OnEveryReplica) Start(ctx context.Context) error { return f(ctx) }

// NeedLeaderElection is the manager's.
func (OnEveryReplica) NeedLeaderElection() bool { return false }
