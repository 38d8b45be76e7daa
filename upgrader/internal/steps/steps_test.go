package steps

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

func TestAWaitLeavesAStepMostOfItsTimeAndSeldomWrites(t *testing.T) {
	for _, timeouts := range []v1alpha1.Timeouts{{}, {Verify: "45s"}, {Verify: "3h"}} {
		g, clock := NewWithT(t), clocktesting.NewFakeClock(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))
		s := &scope{
			env: &Env{Clock: clock}, spec: &v1alpha1.ClusterUpgradeSpec{}, report: &machine.Report{},
			at: &v1alpha1.Step{Since: metav1.NewTime(clock.Now())},
		}
		s.spec.Timeouts = timeouts
		const passes = 3000
		limit, writes := runstate.VerifyTimeout(s.spec), 0
		for range passes {
			clock.Step(machine.BusyPoll)
			g.Expect(s.left(limit)).To(BeNumerically(">", limit/2), "with a limit of %s", limit)
			if s.postponeDeadline(); s.report.RestartDeadline {
				s.at.Since.Time = clock.Now()
				writes++
			}
		}
		g.Expect(writes).To(BeNumerically("<", passes/2), "with a limit of %s", limit)
	}
}
