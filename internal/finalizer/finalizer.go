// Package finalizer puts our finalizers on runs and requests, and takes them off.
package finalizer

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Add conflicts if the object has changed since it was read.
func Add(ctx context.Context, writer client.Writer, object client.Object, name string) error {
	if slices.Contains(object.GetFinalizers(), name) {
		return nil
	}
	return store(ctx, writer, object, slices.Concat(object.GetFinalizers(), []string{name}))
}

// Remove is the reverse of [Add].
func Remove(ctx context.Context, writer client.Writer, object client.Object, name string) error {
	if !slices.Contains(object.GetFinalizers(), name) {
		return nil
	}
	return store(ctx, writer, object, slices.DeleteFunc(slices.Clone(object.GetFinalizers()), func(other string) bool { return other == name }))
}

// store patches, because an update would make us an owner of the spec's fields. It keeps a status that is not stored yet.
func store(ctx context.Context, writer client.Writer, object client.Object, finalizers []string) error {
	list, _ := json.Marshal(finalizers) // Strings have a JSON form.
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"finalizers":%s}}`, object.GetResourceVersion(), list)
	stored, _ := object.DeepCopyObject().(client.Object)
	if err := writer.Patch(ctx, stored, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("changing the finalizers of %s: %w", object.GetName(), err)
	}
	object.SetFinalizers(finalizers)
	object.SetResourceVersion(stored.GetResourceVersion())
	return nil
}
