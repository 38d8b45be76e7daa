package cli

import (
	"strings"
	"testing"

	"github.com/nodegate/nodegate/internal/host"
)

func TestAPodWithABadTaskFailsForGood(t *testing.T) {
	t.Setenv(host.TaskVariable, "not a task")
	var output strings.Builder

	code := Main([]string{"nodegate", "host", "run"}, strings.NewReader(""), &output, &output)

	if code != host.ExitFailed || !strings.HasPrefix(output.String(), "error: reading $NODEGATE_TASK: decoding the task") {
		t.Errorf("got exit code %d and %q; want %d and the cause", code, output.String(), host.ExitFailed)
	}
}
