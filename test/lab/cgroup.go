package lab

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// ownCgroups returns this process's cgroup in each hierarchy. The lab lives below them and changes nothing above.
func ownCgroups() ([]string, error) {
	data, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var dirs []string
	for line := range strings.FieldsSeq(string(data)) {
		fields := strings.SplitN(line, ":", 3)
		hierarchy := strings.TrimPrefix(fields[1], "name=")
		if hierarchy == "" {
			hierarchy = "unified"
		}
		if dir := filepath.Join("/sys/fs/cgroup", hierarchy, fields[2]); exists(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs, nil
}

// cgroups returns the cgroups of a node or of the gateway.
func (l *Lab) cgroups(name string) []string {
	var dirs []string
	for _, parent := range l.Cgroups {
		dirs = append(dirs, filepath.Join(parent, l.Prefix()+name))
	}
	return dirs
}

func createCgroup(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// A new cpuset is empty, and takes no process until it is filled.
	for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
		value, err := os.ReadFile(filepath.Join(dir, "..", name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := errors.Join(err, os.WriteFile(filepath.Join(dir, name), value, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// enterCgroups runs the command after "--" once the shell has moved itself, so that no child starts outside.
const enterCgroups = `while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs"; shift; done; shift; exec "$@"`

// detach starts a command in new cgroups and a session of its own. The cgroups are how Down finds all that it starts.
func (l *Lab) detach(name string, inherit []*os.File, command ...string) error {
	for _, dir := range l.cgroups(name) {
		if err := createCgroup(dir); err != nil {
			return err
		}
	}
	log, err := os.Create(l.path(name + ".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	args := slices.Concat([]string{"--fork", "sh", "-euc", enterCgroups, "sh"}, l.cgroups(name), []string{"--"}, command)
	cmd := exec.Command("setsid", args...) // no context: it outlives this process
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = l.root, log, log, inherit
	return cmd.Run()
}

// subtree lists a cgroup and those below it, parents first. Cgroups that vanish meanwhile are left out.
func subtree(dir string) []string {
	var dirs []string
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

func processesIn(cgroup string) []int {
	data, _ := os.ReadFile(filepath.Join(cgroup, "cgroup.procs")) // a cgroup that is gone has none
	var pids []int
	for field := range strings.FieldsSeq(string(data)) {
		if pid, _ := strconv.Atoi(field); pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// removeCgroup kills what runs in a cgroup and below it. It fails until those processes have ended.
func removeCgroup(dir string) error {
	dirs := subtree(dir)
	for _, cgroup := range dirs {
		for _, pid := range processesIn(cgroup) {
			if process, err := os.FindProcess(pid); err == nil {
				_ = process.Kill() // it may have ended already
				_ = process.Release()
			}
		}
	}
	for _, cgroup := range slices.Backward(dirs) {
		if err := os.Remove(cgroup); err != nil {
			return err
		}
	}
	return nil
}
