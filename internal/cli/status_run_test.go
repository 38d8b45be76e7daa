package cli

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

func runFromYAML(t *testing.T, manifest string) *v1alpha1.ClusterUpgrade {
	t.Helper()
	run := &v1alpha1.ClusterUpgrade{}
	NewWithT(t).Expect(yaml.UnmarshalStrict([]byte(manifest), run)).To(Succeed())
	run.Name = "v1-34-3"
	return run
}

func describeAtNoon(run *v1alpha1.ClusterUpgrade) string {
	var out strings.Builder
	describeRun(&out, run, time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC))
	return out.String()
}

func TestStatusOfAFailedRunSaysWhatIsLeftAndWhatToType(t *testing.T) {
	NewWithT(t).Expect(describeAtNoon(runFromYAML(t, `
spec: {version: v1.34.3}
status:
  phase: Failed
  reason: StepFailed
  message: "cp-1: kubeadm exited 1"
  since: 2026-12-01T11:48:00Z
  startTime: 2026-12-01T11:30:00Z
  progress: 0/3
  plan: {from: v1.32.4, hops: [v1.33.5, v1.34.3]}
  active: [{name: cp-1, failed: true, step: {name: upgrade}}]
  failure: {step: upgrade, node: cp-1, message: kubeadm exited 1, output: "timed out\nrolled back\n"}
  snapshot: {node: cp-1, path: /snapshots/a.db, bytes: 412000000, time: 2026-12-01T11:35:00Z}`,
	))).To(Equal(`v1-34-3  Failed (StepFailed for 12m): cp-1: kubeadm exited 1
  target:   v1.32.4 -> v1.34.3, now at v1.33.5 (1 of 2), 0/3 nodes done, began 30m ago
  nodes:    cp-1 stays as upgrade left it, and keeps its slot
  output:   timed out
            rolled back
  snapshot: /snapshots/a.db on cp-1, 412.0 MB, taken 25m ago
  next:     nodegate logs v1-34-3 cp-1
            nodegate retry v1-34-3
            nodegate skip v1-34-3 cp-1 --reason "..."
            nodegate abort v1-34-3
`))
}

func TestStatusOfAStuckDrainGivesItsDeadlineAndTheWaysOn(t *testing.T) {
	NewWithT(t).Expect(describeAtNoon(runFromYAML(t, `
status:
  phase: Running
  reason: Draining
  message: "worker-3: 1 pod left"
  since: 2026-12-01T11:38:00Z
  active: [{name: worker-3, message: 1 pod left, step: {name: drain, since: 2026-12-01T11:38:00Z}}]`,
	))).To(Equal(`v1-34-3  Running (Draining for 22m): worker-3: 1 pod left
  target:   reboots
  nodes:    worker-3 at drain for 22m, to be put back if it is not empty in 8m
  next:     nodegate status v1-34-3 --watch
            nodegate drain worker-3 --dry-run
            nodegate skip v1-34-3 worker-3 --reason "..."
`))
}

func TestStatusSaysWhyANodeWasLeftWhileOthersGoOn(t *testing.T) {
	NewWithT(t).Expect(describeAtNoon(runFromYAML(t, `
status:
  phase: Running
  message: "worker-4: 1 pod left"
  backoff: {node: worker-3, message: somebody uncordoned it, until: 2026-12-01T12:29:00Z}`,
	))).To(ContainSubstring("in 29m at the soonest\n            somebody uncordoned it\n"))
}

func TestStatusGivesNoTimeForAStepThatHasNotBegun(t *testing.T) {
	run := runFromYAML(t, `status: {phase: Failed, active: [{name: cp-1}]}`)
	NewWithT(t).Expect(describeAtNoon(run)).To(ContainSubstring("nodes:    cp-1 is between two steps\n"))
}

func TestStatusStaysOnOneScreenAndPassesOnNoEscape(t *testing.T) {
	g := NewWithT(t)
	run := runFromYAML(t, `status: {phase: Waiting, message: "alerts: \e[2J\nnext: forged", notes: ["\e]0;title\a"]}`)
	run.Status.Active = make([]v1alpha1.ActiveNode, 50)
	text := describeAtNoon(run)
	g.Expect(text).To(ContainSubstring("... and 42 more"))
	g.Expect(strings.Count(text, "\n")).To(BeNumerically("<", 24))
	g.Expect(text).NotTo(MatchRegexp("[\x1b\a]|\nnext: forged"))
}

func TestStatusSaysWhenNoControllerHasAnswered(t *testing.T) {
	g := NewWithT(t)
	g.Expect(describeAtNoon(runFromYAML(t, "metadata: {creationTimestamp: 2026-12-01T11:59:59Z}"))).To(ContainSubstring("Waiting for the controller"))
	g.Expect(describeAtNoon(runFromYAML(t, "metadata: {creationTimestamp: 2026-12-01T11:00:00Z}"))).To(ContainSubstring("No controller has answered"))
}

func TestStatusCountsNoNodesWhenNoneIsDoneOrLeft(t *testing.T) {
	NewWithT(t).Expect(describeAtNoon(runFromYAML(t, `
spec: {version: v1.34.3, abort: true}
status: {phase: Aborted, message: aborted, progress: 0/0}`,
	))).To(Equal("v1-34-3  Aborted: aborted\n  target:   v1.34.3\n"))
}
