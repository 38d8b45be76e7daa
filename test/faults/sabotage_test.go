package faults_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/cluster/programs"
	"github.com/nodegate/nodegate/test/faults/observer"
)

// sabotage is a change to one line of the product, and what the observer must make of it.
type sabotage struct {
	file, right, wrong string

	scenario scenario
	faults   []fault
	rule     observer.Rule
	details  []string
}

// build leaves the checkout as it is.
func (s sabotage) build(ctx context.Context, binary string) {
	root, err := programs.Root()
	Expect(err).NotTo(HaveOccurred())
	dir, original := GinkgoT().TempDir(), filepath.Join(root, s.file)
	source, err := os.ReadFile(original)
	Expect(err).NotTo(HaveOccurred())
	Expect(strings.Count(string(source), s.right)).To(Equal(1), "%s has changed: choose another line to break than %q", s.file, s.right)

	broken, overlay := filepath.Join(dir, "broken.go"), filepath.Join(dir, "overlay.json")
	Expect(os.WriteFile(broken, []byte(strings.Replace(string(source), s.right, s.wrong, 1)), 0o600)).To(Succeed())
	replacements, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: broken}})
	Expect(err).NotTo(HaveOccurred())
	Expect(os.WriteFile(overlay, replacements, 0o600)).To(Succeed())
	build := exec.CommandContext(ctx, "go", "build", "-C", root, "-overlay", overlay, "-ldflags=-s -w", "-o", binary, "./cmd/nodegate")
	Expect(cluster.Run(build).Err()).NotTo(HaveOccurred())
}

var _ = DescribeTable("the observer catches a nodegate that", Label("long", "sabotage"), func(ctx context.Context, s sabotage) {
	binary := filepath.Join(GinkgoT().TempDir(), "nodegate")
	s.build(ctx, binary)
	t := newRig(ctx, binary).begin(ctx, s.scenario)
	for _, f := range s.faults {
		Expect(t.inject(ctx, f, 0)).To(BeTrue())
	}
	violations := t.verdict(ctx)
	for _, violation := range violations {
		t.log("caught: %s", violation.Detail)
	}
	for _, detail := range s.details {
		Expect(violations).To(ContainElement(And(HaveField("Rule", s.rule), HaveField("Detail", ContainSubstring(detail)))))
	}
},
	Entry("admits one node too many", sabotage{
		file: "gates/budget.go", right: "case out >= r.Limit:", wrong: "case out > r.Limit:",
		scenario: jobUpgrade, rule: observer.Budget, details: []string{"out already"},
	}),
	Entry("takes no answer for a good one", sabotage{
		file: "gates/decide.go", right: "finding{state: Unknown, evidence: r.Error", wrong: "finding{state: Open, evidence: r.Error",
		scenario: jobUpgrade, faults: []fault{prometheusAway}, rule: observer.Gates, details: []string{"behind a closed gate"},
	}),
	Entry("leaves out the control plane", sabotage{
		file: "upgrader/fleet.go", right: "|| (gates.IsControlPlane(node) &&", wrong: "&& (!gates.IsControlPlane(node) &&",
		scenario: jobUpgrade, rule: observer.Order, details: []string{"is ahead of cp-2"},
	}),
	Entry("gives each Job two pods", sabotage{
		file: "internal/jobs/build.go", right: "job.Spec.Suspend = nil", wrong: "job.Spec.Parallelism = new(int32(2))",
		scenario: smallUpgrade, rule: observer.Order, details: []string{"runs twice at once", "was rebooted again"},
	}),
	Entry("overlooks an operator's guard", sabotage{
		file: "drain/standoff.go", right: "is && !overruled {", wrong: "is && overruled {",
		scenario: jobUpgrade, rule: observer.Pods, details: []string{"an operator guards"},
	}),
	Entry("leaves a workload parked", sabotage{
		file: "upgrader/park.go", right: "scale, parked.Replicas)", wrong: "scale, 0)",
		scenario: smallUpgrade, rule: observer.Ending, details: []string{"parked is left with no replicas"},
	}),
)
