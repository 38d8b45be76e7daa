//go:build linux || darwin

package system

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"syscall"
)

// Chroot makes cmd run with root as its root directory.
func Chroot(cmd *exec.Cmd, root string) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: root}
	cmd.Dir = "/"
}

// stopAsGroup makes a cancelled command stop its children too, as Ctrl-C would.
func stopAsGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
}

func fileSystemOf(path string) (FileSystem, error) {
	var file syscall.Stat_t
	var space syscall.Statfs_t
	if err := cmp.Or(syscall.Stat(path, &file), syscall.Statfs(path, &space)); err != nil {
		return FileSystem{}, &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	return FileSystem{Device: uint64(file.Dev), FreeBytes: int64(space.Bavail) * int64(space.Bsize)}, nil //nolint:unconvert // The types differ by platform.
}

func lockRecords(file *os.File) (bool, error) {
	err := syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK})
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
		return false, nil
	}
	return err == nil, err
}

func flock(file *os.File) (bool, error) {
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}
