package maintenance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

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

// brokenGlass holds the nodes that bear the annotation.
type brokenGlass struct {
	mu    sync.Mutex
	nodes map[string]*corev1.Node
}

// saw records a watch event, and reports whether there is glass to sweep up.
func (g *brokenGlass) saw(old, node *corev1.Node) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if old != nil {
		delete(g.nodes, old.Name)
	}
	if node == nil || node.Annotations[breakGlassAnnotation] == "" {
		return false
	}
	g.nodes[node.Name] = node
	return true
}

func (k *Keeper) sweepGlass(ctx context.Context) error {
	k.glass.mu.Lock()
	nodes := maps.Clone(k.glass.nodes)
	k.glass.mu.Unlock()

	var errs []error
	for _, node := range nodes {
		switch err := k.removeBreakGlass(ctx, node); {
		case err == nil:
			k.reporter.glassBroken(node, gates.Cordoned(node, k.opts.DrainTaints))
		case !apierrors.IsConflict(err) && !apierrors.IsNotFound(err):
			errs = append(errs, fmt.Errorf("removing %s from %s: %w", breakGlassAnnotation, node.Name, err))
		}
	}
	return errors.Join(errs...)
}

// removeBreakGlass names the version that it saw, so that each use is reported once.
func (k *Keeper) removeBreakGlass(ctx context.Context, node *corev1.Node) error {
	patch := fmt.Sprintf(`{"metadata":{"resourceVersion":%q,"annotations":{%q:null}}}`, node.ResourceVersion, breakGlassAnnotation)
	_, err := k.client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}
