package defaults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodegate/nodegate/gates"
)

const (
	// pageSize bounds memory: workloads are never cached.
	pageSize           = 100
	workloadsPerSecond = 10
	requestTimeout     = 30 * time.Second

	// A pass repeats, to catch what was written while the webhook was down.
	resync     = 10 * time.Minute
	firstRetry = 2 * time.Second
)

var (
	errWouldRollOut = errors.New("another admission plugin would change its spec, so it waits for its owner's next write")
	errNotAdded     = errors.New("the defaults webhook did not add its annotations")
)

// backfill brings existing workloads up to date. Only the leader runs it.
type backfill struct {
	filler     *Filler
	writer     client.Writer
	limiter    flowcontrol.RateLimiter
	relabelled atomic.Bool
}

func (b *backfill) observeNamespace(old, current *metav1.PartialObjectMetadata) {
	if old != nil && current != nil && !maps.Equal(old.Labels, current.Labels) {
		b.relabelled.Store(true)
	}
}

// Start makes a pass whenever the policy or a namespace's labels change. Looking
// once a second folds a burst of changes into one pass.
func (b *backfill) Start(ctx context.Context) error {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithName("defaults"))
	var (
		applied *gates.Policy
		next    time.Time
		delay   time.Duration
	)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		policy := b.filler.policies.Policy()
		if b.relabelled.Swap(false) || policy != applied {
			applied, next, delay = policy, time.Time{}, 0
		}
		if len(entriesOf(policy)) == 0 || time.Now().Before(next) {
			return
		}
		if b.pass(ctx) {
			delay = resync
		} else {
			delay = min(max(2*delay, firstRetry), resync)
		}
		next = time.Now().Add(delay)
	}, time.Second)
	return nil
}

// pass reports whether it left nothing that a retry could mend. One workload
// that cannot be written does not hold up the rest.
func (b *backfill) pass(ctx context.Context) bool {
	complete := true
	for _, kind := range []gates.WorkloadKind{gates.Deployment, gates.StatefulSet, gates.DaemonSet} {
		err := b.each(ctx, kind, func(object *unstructured.Unstructured) {
			err := client.IgnoreNotFound(b.readmit(ctx, object))
			if err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "Cannot add defaults", "kind", kind, "workload", client.ObjectKeyFromObject(object))
			}
			complete = complete && (err == nil || errors.Is(err, errWouldRollOut))
		})
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot list workloads", "kind", kind)
		}
		complete = complete && err == nil
	}
	return complete
}

func (b *backfill) each(ctx context.Context, kind gates.WorkloadKind, visit func(*unstructured.Unstructured)) error {
	for token := ""; ; {
		page := &unstructured.UnstructuredList{}
		page.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind(string(kind) + "List"))
		listCtx, cancel := context.WithTimeout(ctx, requestTimeout)
		err := b.filler.live.List(listCtx, page, client.Limit(pageSize), client.Continue(token))
		cancel()
		if err != nil {
			return err
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if token = page.GetContinue(); token == "" {
			return nil
		}
	}
}

// readmit sends a workload that lacks annotations through admission with an
// empty patch. What admission adds has no field manager, so the owner's later
// server-side apply can set another value without a conflict.
func (b *backfill) readmit(ctx context.Context, object *unstructured.Unstructured) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var w metav1.PartialObjectMetadata
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &w); err != nil {
		return err
	}
	podLabels, _, _ := unstructured.NestedStringMap(object.Object, "spec", "template", "metadata", "labels") // The API server has checked them.
	add, err := b.filler.Missing(ctx, &w, podLabels)
	if err != nil || len(add) == 0 {
		return err
	}
	if err := b.limiter.Wait(ctx); err != nil {
		return err
	}
	empty := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, w.ResourceVersion))
	result := object.DeepCopy()
	if err := b.writer.Patch(ctx, result, empty, client.DryRunAll); err != nil {
		return err
	}
	if !reflect.DeepEqual(result.Object["spec"], object.Object["spec"]) {
		return errWouldRollOut
	}
	if err := b.writer.Patch(ctx, result, empty); err != nil {
		return err
	}
	for key := range add {
		if _, added := result.GetAnnotations()[key]; !added {
			return errNotAdded
		}
	}
	return nil
}
