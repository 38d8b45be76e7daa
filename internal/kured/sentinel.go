package kured

import (
	"errors"
	"path"

	"github.com/google/shlex"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// anyFailureMeansNo runs its arguments, unread by the shell, and turns each
// failure into exit code 1: a probe takes any other for an error.
const anyFailureMeansNo = `(exec "$@") || exit 1`

const setSentinel = "set template.sentinel to a file or a command on the host"

func (in *Installation) sentinel(s *settings) v1alpha1.Sentinel {
	switch {
	case s.text("reboot-sentinel-command") != "":
		return v1alpha1.Sentinel{Command: sentinelCommand(s)}
	case s.unread["reboot-sentinel-command"], s.unread["reboot-sentinel"]:
		s.suspend("kured's sentinel is set outside the DaemonSet", setSentinel)
		return v1alpha1.Sentinel{}
	}
	return v1alpha1.Sentinel{Path: in.sentinelPath(s)}
}

func sentinelCommand(s *settings) []string {
	words, err := shlex.Split(s.text("reboot-sentinel-command"))
	if err == nil && len(words) == 0 {
		err = errors.New("names no program")
	}
	s.check("reboot-sentinel-command", err)
	s.note("--reboot-sentinel-command is wrapped in sh so that any failure means no reboot, as for kured. It does not get the variables of kured's container, such as KURED_NODE_ID")
	return append([]string{"sh", "-c", anyFailureMeansNo, "sentinel"}, words...)
}

// sentinelPath turns the path in kured's container into the host's.
func (in *Installation) sentinelPath(s *settings) string {
	file := s.text("reboot-sentinel")
	if file == "" {
		s.suspend("--reboot-sentinel is empty, so kured never reboots", setSentinel)
		return ""
	}
	if !path.IsAbs(file) {
		file = path.Join("/", in.container.WorkingDir, file)
	}
	mount, within := in.container.mountOf(file)
	if mount == nil {
		s.note("no volume holds --reboot-sentinel, so the schedule takes it for a path on the host; a kured that looks in its own container never saw that file")
		return file
	}
	onHost := in.pod.hostPathOf(mount)
	if onHost == "" || in.container.substituted && hasPlaceholder(onHost) {
		s.suspend("--reboot-sentinel is in a volume with no fixed path on the host", setSentinel)
		return ""
	}
	return path.Join(onHost, within)
}
