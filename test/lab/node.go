package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// Node is one machine of the lab. Control planes are cp1 to cp3; workers are worker1 and so on.
type Node struct {
	Name  string
	Index int
	// RPM is set if it has dnf in place of apt.
	RPM bool
}

// supervise runs systemd-nspawn until it ends with anything but a reboot, which is exit code 133.
// The private /run/systemd keeps nspawn's own files off the machine.
const supervise = `mkdir -p /run/systemd && mount -t tmpfs tmpfs /run/systemd || exit
export SYSTEMD_NSPAWN_API_VFS_WRITABLE=network SYSTEMD_SECCOMP=0 SYSTEMD_NSPAWN_LOCK=0
while systemd-nspawn "$@"; [ $? = 133 ]; do :; done`

// prepareNode runs in a node's root file system before its first boot.
const prepareNode = `mkdir -p /var/lib/containerd /var/lib/kubelet
systemctl enable lab-prepare.service
useradd --no-create-home --home-dir / --password '*' ` + SSHUser + `
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key`

// installKubernetes follows the official instructions for Debian. $1 is the packages' version.
const installKubernetes = `apt-get update
apt-get install --yes "kubeadm=$1" "kubelet=$1" "kubectl=$1"
apt-mark hold kubeadm kubelet kubectl
systemctl enable kubelet`

func (l *Lab) bootNodes(ctx context.Context) error {
	for i := range l.Options.ControlPlanes + l.Options.Workers {
		n := Node{Name: fmt.Sprintf("cp%d", i+1), Index: i + 1}
		if i >= l.Options.ControlPlanes {
			n.Name = fmt.Sprintf("worker%d", i+1-l.Options.ControlPlanes)
		}
		l.Nodes = append(l.Nodes, n)
	}
	if err := l.save(); err != nil {
		return err
	}
	l.say("booting %d nodes and installing Kubernetes %s", len(l.Nodes), l.Options.Version)
	var group errgroup.Group
	for _, n := range l.Nodes {
		group.Go(func() error { return l.boot(ctx, n, l.Options.Version) })
	}
	return group.Wait()
}

// AddMachine boots one more machine with the packages of the given version. It does not join the cluster.
func (l *Lab) AddMachine(ctx context.Context, name, version string) (Node, error) {
	return l.addMachine(ctx, Node{Name: name}, version)
}

func (l *Lab) addMachine(ctx context.Context, n Node, version string) (Node, error) {
	n.Index = len(l.Nodes) + 1
	l.Nodes = append(l.Nodes, n)
	if err := l.save(); err != nil {
		return n, err
	}
	if err := l.boot(ctx, n, strings.TrimPrefix(version, "v")); err != nil {
		return n, err
	}
	return n, l.importImage(ctx, n)
}

func (l *Lab) boot(ctx context.Context, n Node, version string) error {
	if err := errors.Join(l.createDisk(ctx, n, version), l.connect(ctx, n)); err != nil {
		return err
	}
	if err := l.PowerOn(ctx, n.Name); err != nil {
		return err
	}
	install := []string{installKubernetes, "sh", version + packageRevision}
	if n.RPM {
		install = []string{installKubernetesRPMs, "sh", PackagesURL, minor(version)}
	}
	_, err := l.Exec(ctx, n.Name, append([]string{"sh", "-euc"}, install...)...)
	return err
}

// PowerOn starts a machine that is new, or has been powered off.
func (l *Lab) PowerOn(ctx context.Context, node string) error {
	err := l.detach(node, nil, "unshare", "--mount", "sh", "-c", supervise, "sh",
		"--boot", "--directory", l.Path(node, "/"), "--machine", node, "--register=no", "--keep-unit",
		"--network-namespace-path", l.namespacePath(node), "--capability=all",
		"--resolv-conf=off", "--timezone=off", "--link-journal=no", "--console=pipe",
		// The runtime and the kubelet want mount points of their own.
		"--bind=+/var/lib/containerd:/var/lib/containerd", "--bind=+/var/lib/kubelet:/var/lib/kubelet")
	if err != nil {
		return err
	}
	return await(ctx, node+" to boot (see "+l.path(node+".log")+")", func() error {
		_, err := l.Exec(ctx, node, "systemctl", "is-active", "containerd")
		return err
	})
}

func (l *Lab) createDisk(ctx context.Context, n Node, version string) error {
	packages := debianPackages
	if n.RPM {
		packages = rpmPackages
	}
	source, err := l.rootFSWith(ctx, packages)
	if err != nil {
		return err
	}
	signingKey, keyErr := os.ReadFile(l.repositoryDir(version, "Release.key"))
	sshKey, sshErr := os.ReadFile(l.SSHKey() + ".pub")
	expired, expiredErr := os.ReadFile(l.path(expiredKey))
	if err := errors.Join(keyErr, sshErr, expiredErr, os.MkdirAll(l.path("nodes"), 0o700)); err != nil {
		return err
	}
	disk := l.Path(n.Name, "/")
	if err := run(ctx, "cp", "--archive", "--reflink=auto", source, disk); err != nil {
		return err
	}
	t := embedded("node")
	t["etc/hostname"] = n.Name + "\n"
	t["etc/hosts"] = "127.0.0.1 localhost\n" + n.Address() + " " + n.Name + "\n"
	t["etc/cni/net.d/10-lab.conflist"] = n.cniConfig()
	t["etc/apt/keyrings/kubernetes.asc"] = string(signingKey)
	t["etc/apt/sources.list.d/kubernetes.list"] = fmt.Sprintf(
		"deb [signed-by=/etc/apt/keyrings/kubernetes.asc] %s/core:/stable:/%s/deb/ /\n", PackagesURL, minor(version))
	t["root/"+expiredKey] = string(expired)
	t["etc/ssh/authorized_keys"] = string(sshKey)
	t["etc/sudoers.d/lab"] = SSHUser + " ALL=(ALL) NOPASSWD: ALL\n"
	if err := t.writeTo(disk); err != nil {
		return err
	}
	return run(ctx, "chroot", disk, "sh", "-euc", prepareNode)
}

// Path returns where a file of a node's disk is on this machine. What is in /run or /tmp there needs Exec.
func (l *Lab) Path(node, file string) string { return l.path("nodes", node, file) }

// Exec runs a command on a node as root and returns its standard output.
func (l *Lab) Exec(ctx context.Context, node string, command ...string) (string, error) {
	cmd, err := l.Command(ctx, node, command...)
	if err != nil {
		return "", err
	}
	return output(cmd)
}

// Command prepares a command that runs on a node as root, with none of this process's environment.
func (l *Lab) Command(ctx context.Context, node string, command ...string) (*exec.Cmd, error) {
	pid, err := l.initProcess(node)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{"--target", strconv.Itoa(pid), "--all", "--"}, command...)...)
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "TERM=" + os.Getenv("TERM")}
	return cmd, nil
}

// initProcess finds a node's systemd, which is another process after each reboot.
func (l *Lab) initProcess(node string) (int, error) {
	if !slices.ContainsFunc(l.Nodes, func(n Node) bool { return n.Name == node }) {
		return 0, fmt.Errorf("the lab has no node %q", node)
	}
	for _, dir := range l.cgroups(node) {
		for _, pid := range processesIn(filepath.Join(dir, "payload", "init.scope")) {
			if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)); string(name) == "systemd\n" {
				return pid, nil
			}
		}
	}
	return 0, fmt.Errorf("node %s is not running", node)
}

func run(ctx context.Context, name string, args ...string) error {
	_, err := output(exec.CommandContext(ctx, name, args...))
	return err
}

// output returns a command's standard output; an error carries all that it printed.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s%s", strings.Join(cmd.Args, " "), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

// await polls until try succeeds, and otherwise returns its last error.
func await(ctx context.Context, what string, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, err)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// SSHUser is an account on every node that may use sudo with no password.
const SSHUser = "ops"

func (l *Lab) createSSHKey(ctx context.Context) error {
	return run(ctx, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "nodegate-lab", "-f", l.SSHKey())
}

// SSHKey returns the path of the private key that root and SSHUser accept on every node.
func (l *Lab) SSHKey() string { return l.path("ssh-key") }

// KnownHosts returns the nodes' host keys, by address, in the format of known_hosts.
func (l *Lab) KnownHosts() (string, error) {
	var hosts strings.Builder
	for _, n := range l.Nodes {
		key, err := os.ReadFile(l.Path(n.Name, "/etc/ssh/ssh_host_ed25519_key.pub"))
		if err != nil {
			return "", err
		}
		hosts.WriteString(n.Address() + " " + string(key))
	}
	return hosts.String(), nil
}
