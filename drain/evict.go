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
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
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
	case isUnauthorized(err):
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

// isDenial covers the codes with which webhooks and admission policies refuse.
func isDenial(err error) bool {
	return apierrors.IsForbidden(err) && !isUnauthorized(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// isUnauthorized tells missing permissions from an admission webhook's 403. The
// API server gives both the same code and reason; only its wording differs.
func isUnauthorized(err error) bool {
	if apierrors.IsUnauthorized(err) {
		return true
	}
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), " is forbidden: User ")
}

const (
	// A watch tells when a PDB opens, so asking again is only a reminder to
	// any operator that listens for evictions.
	reminderInterval = 30 * time.Second
	// Nothing tells when a webhook stops refusing.
	firstRetry = 250 * time.Millisecond
	lastRetry  = 8 * time.Second
)

// attempts paces the requests for each pod, so that a blocked drain is quiet.
type attempts map[types.UID]attempt

type attempt struct {
	basis   basis
	answer  answer
	verdict Verdict
	backoff time.Duration
	again   time.Time
}

// basis is the reason to expect that a request will succeed. A new one is worth
// a request at once. The zero value is no reason at all.
type basis struct {
	step       step
	evictable  bool
	pdbVersion string
}

func basisOf(p *plan) basis {
	b := basis{step: p.step, evictable: p.State == Evicting || p.step == stepFinishSurge}
	if b.evictable && len(p.pdbs) > 0 {
		b.pdbVersion = p.pdbs[0].ResourceVersion
	}
	return b
}

// due reports whether to ask now. If not, it gives the plan the last answer's
// verdict where that knows better than the forecast.
func (as attempts) due(p *plan, now time.Time) bool {
	last, asked := as[p.UID]
	current := basisOf(p)
	surgeIsOver := last.basis.step == stepKeepServing && p.step == stepNone
	hasNewBasis := last.answer == overPDB && current != (basis{}) && current != last.basis
	if !asked || !now.Before(last.again) || surgeIsOver || hasNewBasis {
		return true
	}
	if last.basis.evictable && !current.evictable {
		// The refusal is explained now, so the same basis would count as new again.
		last.basis = basis{}
		as[p.UID] = last
	}
	if last.answer != overPDB && p.State != Gone || p.State == Evicting {
		p.Verdict = last.verdict
	}
	return false
}

func (as attempts) note(p *plan, b basis, stepped bool, now time.Time) {
	if p.answer == notAsked {
		delete(as, p.UID)
		return
	}
	next := attempt{basis: b, answer: p.answer, verdict: p.Verdict, again: now.Add(reminderInterval)}
	settled := p.answer == accepted || p.answer == namespaceEnding || p.answer == overPDB && !stepped
	if !settled {
		next.backoff = min(max(2*as[p.UID].backoff, firstRetry), lastRetry)
		// Jitter parts two drains that keep taking each other's turn to delete.
		next.again = now.Add(wait.Jitter(next.backoff, 0.25))
	}
	as[p.UID] = next
}

// next is when the plans need another pass even if the cluster stands still.
func (as attempts) next(plans []plan, now time.Time) time.Time {
	soonest := now.Add(reminderInterval)
	for _, p := range plans {
		if renewal := now.Add(renewInterval / 2); p.surges() && renewal.Before(soonest) {
			soonest = renewal
		}
		if again := as[p.UID].again; p.ask && again.Before(soonest) {
			soonest = again
		}
		if p.remains() && p.step == stepNone && !p.reviewAt.IsZero() && p.reviewAt.Before(soonest) {
			soonest = p.reviewAt
		}
	}
	return soonest
}
