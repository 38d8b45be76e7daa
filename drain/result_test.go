package drain_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/nodegate/nodegate/drain"
)

func TestTheSummaryPutsTheMostStuckPodsFirst(t *testing.T) {
	result := drain.Result{Pods: []drain.Verdict{
		{Namespace: "a", Name: "agent", State: drain.Skipped},
		{Namespace: "a", Name: "one", State: drain.Terminating},
		{Namespace: "a", Name: "two", State: drain.Terminating},
		{Namespace: "b", Name: "web", State: drain.Waiting, Message: "waits"},
		{Namespace: "c", Name: "db", State: drain.Blocked, Message: "is held", Remedy: "free it"},
	}}
	const want = "4 pods left: c/db: is held (free it); b/web: waits; a/one: terminating; and 1 more"
	if got := result.Summary(); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestTheSummaryIsOneBoundedLineWhateverAWebhookSays(t *testing.T) {
	var result drain.Result
	for range 500 {
		result.Pods = append(result.Pods, drain.Verdict{State: drain.Waiting, Message: strings.Repeat("né\n€", 5000)})
	}
	if got := result.Summary(); len(got) >= 2000 || strings.Contains(got, "\n") || !utf8.ValidString(got) {
		t.Errorf("got %d bytes: %q", len(got), got)
	}
}
