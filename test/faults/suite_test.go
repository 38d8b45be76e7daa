// Package faults_test injects faults into runs on a real control plane, and has
// an observer judge all that happened. See docs/faults.md.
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
	glance   = 50 * time.Millisecond
)

var (
	// wanted is how many random faults to inject. Zero means the short set.
	wanted int
	seed   uint64
)

func TestFaults(t *testing.T) {
	var err error
	if wanted, err = strconv.Atoi(cmp.Or(os.Getenv("NODEGATE_FAULTS"), "0")); err != nil || wanted < 0 {
		t.Fatalf("NODEGATE_FAULTS is %q, not a count", os.Getenv("NODEGATE_FAULTS"))
	}
	if seed, err = strconv.ParseUint(cmp.Or(os.Getenv("NODEGATE_FAULT_SEED"), "1"), 10, 64); err != nil {
		t.Fatalf("NODEGATE_FAULT_SEED: %v", err)
	}
	suite, reporter := GinkgoConfiguration()
	if wanted == 0 {
		suite.LabelFilter = cmp.Or(suite.LabelFilter, "!long")
	}
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(patience)
	SetDefaultEventuallyPollingInterval(glance)
	EnforceDefaultTimeoutsWhenUsingContexts()
	RunSpecs(t, "faults", suite, reporter)
}

// dice gives each purpose a sequence of its own, so that one's draws do not shift another's.
func dice(purpose int) *rand.Rand { return rand.New(rand.NewPCG(seed, uint64(purpose))) }

// deal shuffles whole packs of faults, so that even a short set has every kind.
func deal() []fault {
	pack, count := quickFaults, len(quickFaults)
	if wanted > 0 {
		pack, count = slices.Concat(quickFaults, slowFaults), wanted
	}
	var dealt []fault
	for shuffler := dice(0); len(dealt) < count; {
		for _, i := range shuffler.Perm(len(pack)) {
			dealt = append(dealt, pack[i])
		}
	}
	return dealt[:count]
}

var _ = Describe("runs keep the five rules", func() {
	It("under random faults", Label("random"), func(ctx context.Context) {
		r := newRig(ctx, "")
		for left := deal(); len(left) > 0; {
			t := r.begin(ctx, scenarios[r.trials%len(scenarios)])
			for len(left) > 0 && t.inject(ctx, left[0], t.dice.IntN(8)) {
				left = left[1:]
			}
			t.mustPass(ctx)
		}
	})
})
