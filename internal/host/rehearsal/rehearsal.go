// Package rehearsal asks a version's own kubeadm and kubelet whether they would work on a node, without installing them.
//
// Only the first version of an upgrade gets kubeadm's dry run. A later one is asked about the configuration,
// the flags and the feature gates, and has its dry run when its turn comes.
package rehearsal

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/packages"
	"github.com/nodegate/nodegate/internal/host/staticpod"
	"github.com/nodegate/nodegate/internal/host/system"
	"github.com/nodegate/nodegate/internal/words"
)

// The names of the checks, as findings show them.
const (
	checkRehearsal = "rehearsal"
	checkKubeadm   = "kubeadm"
	checkKubelet   = "kubelet"
	checkEdits     = "edits"
	checkEtcd      = "etcd"
	checkGates     = "feature-gates"
)

// Rehearsal follows one node through the versions of an upgrade.
type Rehearsal struct {
	// machine discards what kubeadm writes, as its dry run leaves files behind.
	machine  system.Machine
	spec     host.Rehearsal
	findings []host.Finding

	// kubeletCommand is that of the running kubelet, or nil.
	kubeletCommand []string
	// written is what the first version's kubeadm would write, or nil if it would fail.
	written files
	// configuration and etcd are as the versions so far would leave them.
	configuration string
	etcd          *version.Version
	images        []string
}

// New runs nothing yet.
func New(machine system.Machine, spec host.Rehearsal) *Rehearsal {
	return &Rehearsal{machine: machine, spec: spec, configuration: spec.ClusterConfiguration}
}

// SetUp must come before Try. It is false, with a finding, on a node where no program can be kept from writing.
func (r *Rehearsal) SetUp(ctx context.Context) (isPossible bool) {
	r.kubeletCommand = runningKubelet(ctx, r.machine)
	r.machine = r.machine.Discarding("/etc/kubernetes", "/var/lib/kubelet")
	_, err := r.machine.Query(ctx, "true")
	if err != nil {
		r.warn(checkRehearsal, "left out, as it needs unshare and overlayfs: %v", err)
	}
	return err == nil
}

// stage is one version's programs, unpacked in a directory of the node.
type stage struct {
	version                     *version.Version
	directory, kubeadm, kubelet string
}

// Try rehearses the next version.
func (r *Rehearsal) Try(ctx context.Context, download *packages.Download) {
	s, err := r.unpack(ctx, download)
	defer os.RemoveAll(r.machine.Path(s.directory))
	if err != nil {
		r.warn(checkRehearsal, "v%s is left out: %v", download.Version, err)
		return
	}
	// kubeadm refuses to try more than one minor ahead of the cluster.
	isFirst := "v"+s.version.String() == r.spec.Upgrade.Version
	if isFirst {
		r.dryRun(ctx, s)
	}
	if r.written == nil {
		return
	}
	if isFirst {
		r.findEdits(ctx, s)
	}
	r.tryKubelet(ctx, s)
	r.tryConfiguration(ctx, s)
	if r.isControlPlane() {
		r.tryFeatureGates(ctx, s)
		r.checkEtcdPath(s)
	}
}

func (r *Rehearsal) unpack(ctx context.Context, download *packages.Download) (s stage, err error) {
	// A probe may run beside another task, so each has its own directory.
	s = stage{version: download.Version, directory: path.Join(host.StateDirectory, fmt.Sprint("rehearsal-", os.Getpid()))}
	removeAbandoned(r.machine)
	if err := os.MkdirAll(r.machine.Path(s.directory), 0o700); err != nil {
		return s, err
	}
	if s.kubeadm, err = download.Program(ctx, packages.Kubeadm, path.Join(s.directory, "kubeadm")); err != nil {
		return s, err
	}
	s.kubelet, err = download.Program(ctx, packages.Kubelet, path.Join(s.directory, "kubelet"))
	return s, err
}

// removeAbandoned removes the directories of rehearsals whose process is gone.
func removeAbandoned(machine system.Machine) {
	directories, _ := filepath.Glob(machine.Path(host.StateDirectory, "rehearsal-*")) // The pattern is sound.
	for _, directory := range directories {
		if !machine.Exists("/proc/" + strings.TrimPrefix(filepath.Base(directory), "rehearsal-")) {
			_ = os.RemoveAll(directory) // The next one tries again.
		}
	}
}

// write puts a file in the stage's directory, and returns its path for a program.
func (r *Rehearsal) write(s stage, name, content string) (string, error) {
	file := r.machine.Path(s.directory, name)
	return file, os.WriteFile(file, []byte(content), 0o600)
}

func (r *Rehearsal) isControlPlane() bool {
	return r.machine.Exists(staticpod.Path(staticpod.APIServer))
}

// Findings are those so far.
func (r *Rehearsal) Findings() []host.Finding { return r.findings }

// Images are those that the node runs after the last version that was tried.
func (r *Rehearsal) Images() []string {
	return slices.DeleteFunc(slices.Clone(r.images), func(image string) bool {
		return !r.isControlPlane() && (!strings.Contains(image, "/kube-proxy:") || !r.runsKubeProxy())
	})
}

// runsKubeProxy goes by the kubelet's logs of pods, as some network plugins do without it.
func (r *Rehearsal) runsKubeProxy() bool {
	logs, _ := filepath.Glob(r.machine.Path("/var/log/pods/kube-system_kube-proxy-*")) // The pattern is sound.
	return len(logs) > 0
}

func (r *Rehearsal) block(check, format string, args ...any) {
	r.find(check, true, fmt.Sprintf(format, args...))
}

func (r *Rehearsal) warn(check, format string, args ...any) {
	r.find(check, false, fmt.Sprintf(format, args...))
}

// find keeps one blocker of each check: a later version would only repeat it.
func (r *Rehearsal) find(check string, blocks bool, message string) {
	const longest = 700
	if !slices.ContainsFunc(r.findings, func(f host.Finding) bool { return f.Check == check && f.Blocks || f.Message == message }) {
		r.findings = append(r.findings, host.Finding{Check: check, Blocks: blocks, Message: words.Truncate(strings.Join(strings.Fields(message), " "), longest)})
	}
}
