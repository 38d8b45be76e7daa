package drain

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
)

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
