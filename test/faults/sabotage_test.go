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
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/hack/programs"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/faults/observer"
)

// sabotage is a change to one line of the product, and what the observer must make of it.
type sabotage struct {
	name               string
	file, right, wrong string

	scenario scenario
	faults   []fault
	rule     observer.Rule
	details  []string
}

// source returns the path of the file to break, and its text.
func (s sabotage) source() (path, text string) {
	root, err := programs.Root()
	Expect(err).NotTo(HaveOccurred())
	path = filepath.Join(root, s.file)
	source, err := os.ReadFile(path)
	Expect(err).NotTo(HaveOccurred())
	return path, string(source)
}

// build leaves the checkout as it is.
func (s sabotage) build(ctx context.Context, binary string) {
	dir := GinkgoT().TempDir()
	original, source := s.source()
	broken, overlay := filepath.Join(dir, "broken.go"), filepath.Join(dir, "overlay.json")
	Expect(os.WriteFile(broken, []byte(strings.Replace(source, s.right, s.wrong, 1)), 0o600)).To(Succeed())
	replacements, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: broken}})
	Expect(err).NotTo(HaveOccurred())
	Expect(os.WriteFile(overlay, replacements, 0o600)).To(Succeed())
	build := exec.CommandContext(ctx, "go", "build", "-overlay", overlay, "-ldflags=-s -w", "-o", binary, "../../cmd/nodegate")
	Expect(cluster.Run(build).Err()).NotTo(HaveOccurred())
}

func (s sabotage) mustBeCaught(ctx context.Context) {
	binary := filepath.Join(GinkgoT().TempDir(), "nodegate")
	s.build(ctx, binary)
	t := newRig(ctx, binary).begin(ctx, s.scenario)
	for _, f := range s.faults {
		t.await(func(v1alpha1.ClusterUpgradeStatus) bool { return f.fits == nil || f.fits(t) })
		for !t.inject(ctx, f, 0) {
			Expect(t.isOver()).To(BeFalse(), "the run ended before: %s", f.name)
		}
	}
	violations := t.verdict(ctx)
	for _, violation := range violations {
		t.log("caught: %s", violation.Detail)
	}
	for _, detail := range s.details {
		Expect(violations).To(ContainElement(And(HaveField("Rule", s.rule), HaveField("Detail", ContainSubstring(detail)))))
	}
}

var sabotages = []sabotage{
	{
		name: "admits one node too many",
		file: "gates/budget.go", right: "case out >= own.Limit:", wrong: "case out > own.Limit:",
		scenario: jobUpgrade, rule: observer.Budget, details: []string{"out already"},
	},
	{
		name: "takes no answer for a good one",
		file: "gates/decide.go", right: "found(Unknown, \"%s\", d.Error)", wrong: "found(Open, \"%s\", d.Error)",
		scenario: jobUpgrade, faults: []fault{prometheusAway}, rule: observer.Gates, details: []string{"behind a closed gate"},
	},
	{
		name: "leaves out the control plane",
		file: "upgrader/internal/cluster/view.go", right: "|| (gates.IsControlPlane(node) &&", wrong: "&& (!gates.IsControlPlane(node) &&",
		scenario: jobUpgrade, rule: observer.Order, details: []string{"is ahead of cp-2"},
	},
	{
		name: "gives each Job two pods",
		file: "upgrader/internal/jobs/build.go", right: "job.Spec.Suspend = nil", wrong: "job.Spec.Parallelism = new(int32(2))",
		scenario: smallUpgrade, rule: observer.Order, details: []string{"runs twice at once", "was rebooted again"},
	},
	{
		name: "overlooks an operator's guard",
		file: "drain/pdbconflict.go", right: "is && (!chosen || actions[0] == Wait) {", wrong: "is && chosen {",
		scenario: jobUpgrade, rule: observer.Pods, details: []string{"an operator guards"},
	},
	{
		name: "leaves a workload parked",
		file: "upgrader/internal/steps/scaledown.go", right: "scale, parked.Replicas)", wrong: "scale, 0)",
		scenario: smallUpgrade, rule: observer.Ending, details: []string{"parked is left with no replicas"},
	},
	{
		name: "does not ask in the end whether nodes are Ready",
		file: "upgrader/internal/machine/postflight.go", right: "(!kube.NodeReady(node) || m.view.Behind(node, m.view.Target())) &&", wrong: "m.view.Behind(node, m.view.Target()) &&",
		scenario: jobUpgrade, faults: []fault{notReadyAtTheEnd}, rule: observer.Success, details: []string{"is not Ready"},
	},
	{
		name: "takes a deleted Node for a finished one",
		file: "internal/runstate/runstate.go", right: "return begun &&", wrong: "return false && begun &&",
		scenario: jobUpgrade, faults: []fault{{name: "delete a cordoned worker's Node", strike: atWrite(after, delivered, unregister(cordonedWorker))}},
		rule: observer.Loss, details: []string{"was lost"},
	},
	{
		name: "does not ask again after the drain",
		file: "upgrader/internal/steps/disrupt.go", right: "if s.phase() == runstate.Changing {", wrong: "if s.phase() != runstate.Failed {",
		scenario: jobUpgrade, faults: []fault{aFreeze}, rule: observer.Hosts, details: []string{"began in a freeze"},
	},
	{
		name: "shares a node with anybody",
		file: "gates/claim.go", right: "if !c.excludes(request) {", wrong: "if true {",
		scenario: jobUpgrade, faults: []fault{aStrangersClaim}, rule: observer.Hosts, details: []string{"somebody else's claim"},
	},
	{
		name: "removes a surged pod before its replacement is Ready",
		file: "drain/surge.go", right: "return s.awaitReplacement(p, opts, now)",
		wrong:    "p = s.awaitReplacement(p, opts, now); p.ask, p.step = true, stepDelete; return p",
		scenario: jobUpgrade, rule: observer.Surge, details: []string{"no Ready pod on another node"},
	},
}

func cordonedWorker(node corev1.Node, _ bool) bool { return node.Spec.Unschedulable && isWorker(node) }

var _ = It("each sabotage finds its line", func() {
	for _, s := range sabotages {
		_, source := s.source()
		Expect(strings.Count(source, s.right)).To(Equal(1), "%s has changed: choose another line to break than %q", s.file, s.right)
	}
})

var _ = Describe("the observer catches a nodegate that", Label("long", "sabotage"), func() {
	for _, s := range sabotages {
		It(s.name, s.mustBeCaught)
	}
})
