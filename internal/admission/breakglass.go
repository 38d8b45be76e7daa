package admission

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/gates"
)

// breakGlassAnnotation, set with a cordon by a user who may create overrides,
// keeps that cordon from the webhook. Only a new value counts, so it is taken
// off again for the same reason to serve twice.
const breakGlassAnnotation = "nodegate.dev/break-glass"

func (a *Admitter) clearBreakGlass(ctx context.Context) error {
	var errs []error
	for _, node := range a.Collector.Nodes() {
		if node.Annotations[breakGlassAnnotation] == "" {
			continue
		}
		switch err := a.removeBreakGlass(ctx, node); {
		case err == nil:
			a.reporter.breakGlassUsed(node, gates.Cordoned(node, a.opts.DrainTaints))
		case !apierrors.IsConflict(err) && !apierrors.IsNotFound(err):
			errs = append(errs, fmt.Errorf("removing %s from %s: %w", breakGlassAnnotation, node.Name, err))
		}
	}
	return errors.Join(errs...)
}

// removeBreakGlass names the version that it saw, so that each use is reported once.
func (a *Admitter) removeBreakGlass(ctx context.Context, node *corev1.Node) error {
	patch := fmt.Sprintf(`{"metadata":{"resourceVersion":%q,"annotations":{%q:null}}}`, node.ResourceVersion, breakGlassAnnotation)
	_, err := a.client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}
