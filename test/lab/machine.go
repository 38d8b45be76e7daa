package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
)

// machinePackages names the Debian package of each program that the lab needs on the machine.
var machinePackages = map[string]string{
	"systemd-nspawn": "systemd-container",
	"mmdebstrap":     "mmdebstrap",
	"ip":             "iproute2",
	"gpg":            "gpg",
	"gpg-agent":      "gpg-agent",
	"ssh-keygen":     "openssh-client",
}

func (l *Lab) checkMachine(context.Context) error {
	switch {
	case runtime.GOOS != "linux" || runtime.GOARCH != "amd64":
		return errors.New("the lab needs Linux on amd64")
	case os.Geteuid() != 0:
		return errors.New("the lab needs root")
	case !exists("/sys/fs/cgroup/systemd"):
		return errors.New("the lab needs cgroup v1: boot with systemd.unified_cgroup_hierarchy=0")
	case exists(l.path("state.json")):
		return errors.New("the lab is already up: run make lab-down first")
	case exists(l.namespacePath(gatewayName)):
		return fmt.Errorf("a lab is running whose files were deleted: end the processes in the cgroups %s*, and delete the network namespaces of that name", l.Prefix())
	}
	var missing []string
	for program, name := range machinePackages {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, name)
		}
	}
	if slices.Sort(missing); len(missing) > 0 {
		return fmt.Errorf("the lab needs more programs: apt-get install %s", strings.Join(missing, " "))
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
