package runstate

import (
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

func TestWhichRunsHoldUpANightlyReboot(t *testing.T) {
	const (
		started = `startTime: "2026-12-01T11:00:00Z", `
		undone  = started + "phase: Failed, undo: {name: await-repair}, "
	)
	nightly := &v1alpha1.ClusterUpgrade{}
	nightly.Labels = map[string]string{v1alpha1.ScheduleLabel: "reboots"}
	for other, holdsUp := range map[string]bool{
		"status: {" + started + "phase: Running}":                                    true,
		"status: {" + started + "phase: Succeeded}":                                  false,
		"status: {" + started + "phase: Waiting}":                                    false,
		"status: {" + started + "phase: Waiting, lastPool: canary}":                  true,
		"status: {phase: Failed, failure: {reason: PreflightFailed}}":                false,
		"status: {" + undone + "failure: {reason: StepFailed}}":                      false,
		"status: {" + undone + "failure: {reason: StepFailed}, active: [{name: a}]}": true,
		"status: {" + undone + "failure: {reason: NodeLost}}":                        true,
		"status: {" + undone + "failure: {reason: NodesSkipped}, lastPool: web}":     false,

		"{spec: {planOnly: true}, status: {" + started + "phase: Running}}":                               false,
		"{spec: {hooks: [{name: a, when: AfterRun}]}, status: {" + started + "phase: Waiting}}":           true,
		"{metadata: {labels: {nodegate.dev/schedule: reboots}}, status: {" + started + "phase: Waiting}}": true,
	} {
		g, run := NewWithT(t), &v1alpha1.ClusterUpgrade{}
		g.Expect(yaml.UnmarshalStrict([]byte(other), run)).To(Succeed())
		g.Expect(GoesBefore(run, nightly)).To(Equal(holdsUp), other)
	}
}
