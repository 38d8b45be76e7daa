package runstate

import (
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

func TestACommandEditsOnlyWhatWasAsked(t *testing.T) {
	const skipsTwo = "spec: {skip: [{node: a}, {node: b}]}\n"
	for name, c := range map[string]struct {
		edit        Command
		run         string
		spec, error string
	}{
		"resume and approve":       {Resume, "spec: {paused: true, approved: [one]}\nstatus: {awaitingApproval: two}", "approved: [one, two]", ""},
		"approve twice":            {Resume, "spec: {approved: [one]}\nstatus: {awaitingApproval: one}", "approved: [one]", ""},
		"resume a failure":         {Resume, "status: {phase: Failed}", "", "use nodegate retry"},
		"retry twice":              {Retry(""), "spec: {retries: 3}\nstatus: {phase: Failed, retries: 2}", "retries: 3", ""},
		"retry keeps skips":        {Retry(""), skipsTwo + "status: {phase: Failed}", "{retries: 1, skip: [{node: a}, {node: b}]}", ""},
		"retry takes all back":     {Retry(""), skipsTwo + "status: {phase: Failed, reason: NodesSkipped}", "retries: 1", ""},
		"retry takes one back":     {Retry("a"), skipsTwo + "status: {phase: Failed, reason: NodesSkipped}", "{retries: 1, skip: [{node: b}]}", ""},
		"take back while running":  {Retry("a"), skipsTwo + "status: {phase: Running}", "skip: [{node: b}]", ""},
		"take back, not retry":     {Retry("a"), skipsTwo + "status: {phase: Failed, failure: {node: c}}", "skip: [{node: b}]", ""},
		"retry a drain":            {Retry("a"), "status: {phase: Waiting, backoff: {node: a}}", "retries: 1", ""},
		"retry another node":       {Retry("b"), "status: {phase: Failed, failure: {node: a}}", "", "neither a run, nor a node"},
		"retry nothing":            {Retry(""), "status: {phase: Running}", "", "nothing to retry"},
		"skip again":               {Skip("a", "disk", false), skipsTwo, "skip: [{node: b}, {node: a, reason: disk}]", ""},
		"skip a misspelt node":     {Skip("x", "disk", true), "{}", "", `no node named "x"`},
		"skip a failed, gone node": {Skip("x", "disk", true), "status: {failure: {node: x}}", "skip: [{node: x, reason: disk}]", ""},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			run := &v1alpha1.ClusterUpgrade{}
			g.Expect(yaml.UnmarshalStrict([]byte(c.run), run)).To(Succeed())
			_, err := c.edit(run)
			if c.error != "" {
				g.Expect(err).To(MatchError(ContainSubstring(c.error)))
				return
			}
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(yaml.Marshal(run.Spec)).To(MatchYAML(c.spec))
		})
	}
}
