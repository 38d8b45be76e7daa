package cli

import (
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"
)

func TestSteeringEditsOnlyWhatWasAsked(t *testing.T) {
	const skipsTwo = "spec: {skip: [{node: a}, {node: b}]}\n"
	for name, c := range map[string]struct {
		edit        steering
		run         string
		spec, error string
	}{
		"resume and approve":       {resumeRun, "spec: {paused: true, approved: [one]}\nstatus: {awaitingApproval: two}", "approved: [one, two]", ""},
		"approve twice":            {resumeRun, "spec: {approved: [one]}\nstatus: {awaitingApproval: one}", "approved: [one]", ""},
		"resume a failure":         {resumeRun, "status: {phase: Failed}", "", "use nodegate retry"},
		"retry twice":              {retryRun(""), "spec: {retries: 3}\nstatus: {phase: Failed, retries: 2}", "retries: 3", ""},
		"retry keeps skips":        {retryRun(""), skipsTwo + "status: {phase: Failed}", "{retries: 1, skip: [{node: a}, {node: b}]}", ""},
		"retry takes all back":     {retryRun(""), skipsTwo + "status: {phase: Failed, reason: NodesSkipped}", "retries: 1", ""},
		"retry takes one back":     {retryRun("a"), skipsTwo + "status: {phase: Failed, reason: NodesSkipped}", "{retries: 1, skip: [{node: b}]}", ""},
		"take back while running":  {retryRun("a"), skipsTwo + "status: {phase: Running}", "skip: [{node: b}]", ""},
		"take back, not retry":     {retryRun("a"), skipsTwo + "status: {phase: Failed, failure: {node: c}}", "skip: [{node: b}]", ""},
		"retry a drain":            {retryRun("a"), "status: {phase: Waiting, backoff: {node: a}}", "retries: 1", ""},
		"retry another node":       {retryRun("b"), "status: {phase: Failed, failure: {node: a}}", "", "neither a run, nor a node"},
		"retry nothing":            {retryRun(""), "status: {phase: Running}", "", "nothing to retry"},
		"skip again":               {skipNode("a", "disk", false), skipsTwo, "skip: [{node: b}, {node: a, reason: disk}]", ""},
		"skip a misspelt node":     {skipNode("x", "disk", true), "{}", "", `no node named "x"`},
		"skip a failed, gone node": {skipNode("x", "disk", true), "status: {failure: {node: x}}", "skip: [{node: x, reason: disk}]", ""},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			run := runFromYAML(t, c.run)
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
