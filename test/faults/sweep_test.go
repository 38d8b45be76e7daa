package faults_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// Each life of the controller makes one write, so the kills visit all of them in turn.
var _ = DescribeTable("a run keeps the rules when killed", Label("long", "sweep"), func(ctx context.Context, kill fault, writes int) {
	t := newRig(ctx, "").begin(ctx, smallUpgrade)
	for t.inject(ctx, kill, writes) {
		Expect(t.faults).To(BeNumerically("<", 60), "each life repeats a write of the last")
	}
	t.mustPass(ctx)
	Expect(t.faults).To(BeNumerically(">", 20))
},
	Entry("before each write", killBefore, 1),
	Entry("after each write", killAfter, 0),
)
