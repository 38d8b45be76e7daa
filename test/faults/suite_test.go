// Package faults_test injects faults into runs on a real control plane, and has
// an observer judge all that happened. See docs/testing.md.
package faults_test

import (
	"cmp"
	"context"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const (
	// patience bounds what is expected to happen; it costs nothing when it does.
	patience = 2 * time.Minute
	glance   = 100 * time.Millisecond
)

var (
	// wanted is how many random faults to inject. Zero means the short set.
	wanted int
	// shards is how many processes share them, each with a cluster of its own.
	shards int
	seed   int
)

// setting reads a number from the environment.
func setting(t *testing.T, name string, fallback, least int) int {
	t.Helper()
	value, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(fallback)))
	if err != nil || value < least {
		t.Fatalf("%s is %q, not a whole number of at least %d", name, os.Getenv(name), least)
	}
	return value
}

func TestFaults(t *testing.T) {
	wanted, seed = setting(t, "NODEGATE_FAULTS", 0, 0), setting(t, "NODEGATE_FAULT_SEED", 1, 0)
	shards = min(setting(t, "NODEGATE_FAULT_SHARDS", 1, 1), max(wanted, 1))
	suite, reporter := GinkgoConfiguration()
	suite.LabelFilter = cmp.Or(suite.LabelFilter, "!long")
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(patience)
	SetDefaultEventuallyPollingInterval(glance)
	EnforceDefaultTimeoutsWhenUsingContexts()
	RunSpecs(t, "faults", suite, reporter)
}

// dice gives each purpose a sequence of its own, so that one's draws do not shift another's.
func dice(purpose int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), uint64(purpose))) }

// deck deals faults from shuffled packs, so that every kind comes as often as its share of a pack.
type deck struct {
	pack, left []fault
	shuffler   *rand.Rand
}

func (d *deck) addPack() {
	for _, i := range d.shuffler.Perm(len(d.pack)) {
		d.left = append(d.left, d.pack[i])
	}
}

// play injects the first fault that fits the run, and reports false if none does.
// Those that do not fit yet keep their places at the front.
func (d *deck) play(ctx context.Context, t *trial) bool {
	i := slices.IndexFunc(d.left, func(f fault) bool { return f.fits == nil || f.fits(t) })
	if i < 0 {
		return false
	}
	f := d.left[i]
	if d.left = slices.Delete(d.left, i, i+1); !t.inject(ctx, f, t.dice.IntN(8)) {
		d.left = slices.Insert(d.left, min(i+2, len(d.left)), f)
	}
	return true
}

// injectRandom injects count faults or, with zero, each quick one once.
func injectRandom(ctx context.Context, count int) tally {
	d := &deck{pack: slices.Concat(commonFaults, commonFaults, rareFaults, slowFaults), shuffler: dice(0)}
	if count == 0 {
		d.pack = slices.Concat(commonFaults, rareFaults)
	}
	d.addPack()
	r, enough := newRig(ctx, ""), cmp.Or(count, len(d.pack))
	for r.faults < enough {
		// Shards have consecutive seeds, and so begin with different scenarios.
		t := r.begin(ctx, scenarios[(seed+r.trials)%len(scenarios)])
		for r.faults < enough && !t.isOver() {
			switch {
			case d.play(ctx, t):
			case count > 0:
				d.addPack()
			default:
				t.revive(ctx)
				time.Sleep(glance)
			}
		}
		t.mustPass(ctx)
	}
	return r.tally
}

var _ = It("runs keep the rules under random faults", Label("random"), func(ctx context.Context) {
	if shards > 1 {
		runShards(ctx).print()
	} else {
		injectRandom(ctx, wanted).report()
	}
})
