package cli

import (
	"strings"
	"testing"
)

func TestSkipTakesANodeAsKubectlNamesIt(t *testing.T) {
	for args, wantRun := range map[string]string{"worker-1": "", "node/worker-1": "", "v1-34-3 node/worker-1": "v1-34-3"} {
		if run, node := optionalRunAndNode(strings.Fields(args)); run != wantRun || node != "worker-1" {
			t.Errorf("%s: got run %q and node %q", args, run, node)
		}
	}
}
