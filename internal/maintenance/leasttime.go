package maintenance

import (
	"time"

	"github.com/nodegate/nodegate/gates"
)

// LeastTime is how long windows, soaks and freezes would hold claims that are
// made one after another. It reports false if they would never allow them all.
func (k *Keeper) LeastTime(claims []Claim) (time.Duration, bool) {
	requests := make([]gates.Request, len(claims))
	for i, claim := range claims {
		requests[i] = k.ownPetition(claim).Request
	}
	now := time.Now()
	starts := gates.Timetable(k.Policy(), k.Snapshot(), requests, 0, now)
	if len(starts) == 0 {
		return 0, len(claims) == 0
	}
	return starts[len(starts)-1].Sub(now), len(starts) == len(claims)
}
