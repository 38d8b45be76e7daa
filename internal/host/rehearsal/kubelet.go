package rehearsal

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/staticpod"
	"github.com/nodegate/nodegate/internal/host/system"
	"github.com/nodegate/nodegate/internal/words"
)

const (
	// noLock stops a kubelet once it has checked its flags and configuration, and before it does anything.
	noLock = "/dev/null/nodegate"

	packagedKubelet = "/usr/bin/kubelet"
	flagsFile       = "/var/lib/kubelet/kubeadm-flags.env"
	// sandboxFlag is the one flag that kubeadm takes out of flagsFile, in the minor whose kubelet drops it.
	sandboxFlag = "--pod-infra-container-image="
)

var kubeletError = regexp.MustCompile(`(?m)(?:"command failed" err="|^Error: )(.*?)(?:, path: .*|")?$`)

func runningKubelet(ctx context.Context, machine system.Machine) []string {
	pid, _ := machine.Query(ctx, "systemctl", "show", "--property=MainPID", "--value", "kubelet") // No process, no command.
	command, _ := os.ReadFile(machine.Path("/proc", strings.TrimSpace(pid), "cmdline"))
	if args := strings.Split(strings.TrimSuffix(string(command), "\x00"), "\x00"); path.Base(args[0]) == "kubelet" {
		return args
	}
	return nil
}

// refusalOf is why a kubelet would not start with those arguments, or empty.
func (r *Rehearsal) refusalOf(ctx context.Context, s stage, kubelet string, args ...string) string {
	_, stderr, err := r.machine.Capture(ctx, kubelet, append(args, "--lock-file="+noLock, "--cert-dir="+r.machine.Path(s.directory), "--logging-format=text")...)
	match := kubeletError.FindStringSubmatch(stderr)
	switch {
	case match == nil:
		return fmt.Sprintf("%v: %s", err, stderr[max(0, len(stderr)-300):])
	case strings.Contains(match[1], noLock):
		return ""
	}
	return match[1]
}

// tryKubelet gives the version's kubelet the running one's flags, and the file that kubeadm would write.
func (r *Rehearsal) tryKubelet(ctx context.Context, s stage) {
	if r.kubeletCommand == nil {
		r.warn(checkKubelet, "left out, as the unit kubelet.service runs no kubelet")
		return
	}
	if running := r.kubeletCommand[0]; !r.machine.ResolvesTo(running, packagedKubelet) {
		r.block(checkKubelet, "the unit kubelet.service runs %s, which no package would upgrade; have it run %s", running, packagedKubelet)
	}
	args := slices.Clone(r.kubeletCommand[1:])
	kubeadmFlags, _ := os.ReadFile(r.machine.Path(flagsFile)) // The probe has seen it.
	isTakenOut := strings.Contains(string(kubeadmFlags), sandboxFlag) && !r.spec.Upgrade.Flags().Lists("skip-phases", "post-upgrade")
	if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, sandboxFlag) }); i >= 0 && isTakenOut {
		args = slices.Delete(args, i, i+1)
	}
	if content, isWritten := r.written[kubeletFile]; isWritten && host.ParseFlags(args).Last("config") == kubeletFile {
		file, err := r.write(s, "kubelet.yaml", content)
		if err != nil {
			r.warn(checkKubelet, "left out: %v", err)
			return
		}
		args = append(args, "--config="+file)
	}
	if refusal := r.refusalOf(ctx, s, s.kubelet, args...); refusal != "" {
		r.block(checkKubelet, "the kubelet of v%s would not start; mend its flags, or the ConfigMap kube-system/kubelet-config: %s", s.version, refusal)
	}
}

// tryFeatureGates asks the kubelet, which knows the control plane's gates too. Its refusal counts if the running one accepts the gate.
func (r *Rehearsal) tryFeatureGates(ctx context.Context, s stage) {
	refuses := func(kubelet, gate string) bool {
		return strings.Contains(r.refusalOf(ctx, s, kubelet, "--feature-gates="+gate), "failed to set feature gates")
	}
	var refused []string
	for _, pod := range staticpod.Kubeadms {
		for _, gate := range strings.FieldsFunc(fieldsOf(r.written[staticpod.Path(pod)])["--feature-gates"], func(r rune) bool { return r == ',' }) {
			if refuses(s.kubelet, gate) && !refuses("kubelet", gate) {
				refused = append(refused, gate+" of "+pod)
			}
		}
	}
	if len(refused) > 0 {
		r.block(checkGates, "v%s has removed or locked %s; take that out of the ConfigMap kube-system/kubeadm-config", s.version, words.Sorted(refused))
	}
}

// RuntimeEndpoint is the socket of the kubelet's container runtime.
func (r *Rehearsal) RuntimeEndpoint() string {
	var config struct {
		Endpoint string `json:"containerRuntimeEndpoint"`
	}
	content, _ := os.ReadFile(r.machine.Path(kubeletFile)) // The kubelet has the same default.
	_ = yaml.Unmarshal(content, &config)
	return cmp.Or(host.ParseFlags(r.kubeletCommand).Last("container-runtime-endpoint"), config.Endpoint, "unix:///run/containerd/containerd.sock")
}
