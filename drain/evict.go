package drain

import (
	"context"
	"math"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/nodegate/nodegate/internal/kube"
)

const (
	// maxWorkers keeps the evictions ahead of the work that their replacements cause.
	maxWorkers = 48
	// askingTime is how long one pass goes on starting evictions.
	askingTime = 10 * time.Second
)

// answer is what the API server made of an eviction.
type answer int

const (
	notAsked answer = iota
	accepted
	outdated // the pod is gone or has changed: the next reading will tell
	overPDB
	namespaceEnding
	throttled
	unauthorized
	refused
)

func classify(err error) answer {
	_, pause := apierrors.SuggestsClientDelay(err)
	switch {
	case err == nil:
		return accepted
	case apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause), isOverlapError(err):
		return overPDB
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return namespaceEnding
	case kube.IsUnauthorized(err):
		return unauthorized
	case apierrors.IsNotFound(err), apierrors.IsConflict(err):
		return outdated
	case apierrors.IsTooManyRequests(err) && pause:
		return throttled
	}
	return refused
}

// The API server gives this error no reason or cause to go by.
func isOverlapError(err error) bool {
	return apierrors.IsInternalError(err) && strings.Contains(err.Error(), "more than one PodDisruptionBudget")
}

// askAll asks for the plans' evictions, and notes each answer in its plan. It
// stops early if the API server sheds load.
func (d *drainer) askAll(ctx context.Context, plans []*plan) {
	var stopped atomic.Bool
	until := time.Now().Add(askingTime)
	groups := groupByPDB(plans)
	workqueue.ParallelizeUntil(ctx, d.workers, len(groups), func(i int) {
		for _, p := range groups[i] {
			if stopped.Load() || ctx.Err() != nil || time.Now().After(until) {
				return
			}
			p.answer, p.err = d.askFor(ctx, p)
			if p.answer == throttled {
				stopped.Store(true)
			}
		}
	})
}

// groupByPDB has the pods of one PDB evicted one after another. Side by side they
// would race to update its status, and the API server makes each loser sleep.
func groupByPDB(plans []*plan) [][]*plan {
	var groups [][]*plan
	byPDB := map[*policyv1.PodDisruptionBudget]int{}
	for _, p := range plans {
		if len(p.pdbs) > 0 {
			if i, exists := byPDB[p.pdbs[0]]; exists {
				groups[i] = append(groups[i], p)
				continue
			}
			byPDB[p.pdbs[0]] = len(groups)
		}
		groups = append(groups, []*plan{p})
	}
	return groups
}

// askFor only tries the eviction of a pod that is to surge. A real one would
// succeed if another drain's surge had just made room in the PDB.
func (d *drainer) askFor(ctx context.Context, p *plan) (answer, error) {
	if p.step == stepKeepServing {
		return d.startKeeping(ctx, p)
	}
	if p.step != stepSurge {
		err := d.ask(ctx, p.pod, nil)
		return classify(err), err
	}
	if err := d.ask(ctx, p.pod, []string{metav1.DryRunAll}); err != nil {
		return classify(err), err
	}
	return outdated, nil
}

func (d *drainer) ask(ctx context.Context, pod *corev1.Pod, dryRun []string) error {
	ctx, cancel := forWrite(ctx)
	defer cancel()
	options := d.deleteOptions(pod)
	options.DryRun = dryRun
	if d.opts.DisableEviction {
		return d.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)
	}
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: &options}
	raw, _ := d.client.CoreV1().RESTClient().(*rest.RESTClient)
	if raw == nil { // as in the fake clientset
		return d.client.CoreV1().Pods(pod.Namespace).EvictV1(ctx, eviction)
	}
	// EvictV1 would sleep through up to ten Retry-After answers without a word.
	return raw.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		VersionedParams(&metav1.CreateOptions{DryRun: dryRun}, scheme.ParameterCodec).MaxRetries(0).Body(eviction).Do(ctx).Error()
}

// deleteOptions carry the UID, so that a new pod of the same name is safe.
func (d *drainer) deleteOptions(pod *corev1.Pod) metav1.DeleteOptions {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}}
	if grace := d.opts.GracePeriod; grace != nil {
		// Rounded up, because zero does not wait for the kubelet at all.
		options.GracePeriodSeconds = new(int64(math.Ceil(grace.Seconds())))
	}
	return options
}
