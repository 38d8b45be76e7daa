package reach

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/system"
)

// nodeRoot is the node's file system, with all its mounts, to a privileged pod with hostPID.
const nodeRoot = "/proc/1/root"

// fromPod runs this program again with the node's root as its own. That is enough
// to reach systemd, and needs neither a mount nor a tool in the image.
func fromPod(ctx context.Context, task host.Task, log io.Writer) (string, error) {
	if _, err := os.Stat(nodeRoot + "/run/systemd/system"); err != nil {
		return "", permanentError{fmt.Errorf("the node must run systemd, and the pod be privileged, as root, with hostPID: %w", err)}
	}
	cmd := exec.CommandContext(ctx, system.Self, "host", "attach")
	system.Chroot(cmd, nodeRoot)
	cmd.Env = []string{}
	cmd.Stdin, cmd.Stderr = strings.NewReader(task.Encode()), log
	answer, err := cmd.Output()
	return string(answer), err
}
