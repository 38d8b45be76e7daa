// Package host is the contract between the controller and the on-node program:
// a [Task] goes in and a [Report] comes out.
//
// The program itself is in the packages below this one. A task passes through
// three processes of the same binary:
//
//	nodegate host run     in the pod; reaches the node           (package reach)
//	nodegate host attach  on the node; starts or follows a unit  (package unit)
//	nodegate host work    in that systemd unit; does the task    (package tasks)
//
// Only the last one matters to the node. The first two may die and be run again
// at any time.
package host

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// TaskVariable is the environment variable that holds the pod's encoded task.
	TaskVariable = "NODEGATE_TASK"
	// SSHDirectory is where the pod mounts the Secret with ssh-privatekey and known_hosts.
	SSHDirectory = "/etc/nodegate/ssh"
	// ExitFailed is the pod's exit code when the task has failed for good. Any other
	// failure means that the pod lost touch with the node and should be run again.
	ExitFailed = 10

	// StateDirectory holds all that nodegate keeps on a node.
	StateDirectory = "/var/lib/nodegate"
	// Binary is the node's copy of this program.
	Binary = StateDirectory + "/nodegate"
)

// Task is one piece of work on one node. Exactly one of Probe, Prepare, Snapshot,
// Upgrade and Reboot is set.
type Task struct {
	// ID names the task on the node: up to 200 letters, digits, dots and dashes.
	// A node does the work for an ID once; sending it again follows that work or
	// replays its report. So a new attempt, a fresh probe, and a run that reuses
	// the name of a deleted one each need a new ID.
	ID string `json:"id"`
	// SSH is the way to the node. Without it the pod must be on the node:
	// privileged, as root, with hostPID.
	SSH *SSH `json:"ssh,omitempty"`
	// Timeout bounds the work on the node, whether or not a pod still follows it.
	Timeout metav1.Duration `json:"timeout"`

	Probe *Probe `json:"probe,omitempty"`
	// Prepare fetches the packages and images of an upgrade, and rehearses it.
	Prepare  *Rehearsal `json:"prepare,omitempty"`
	Snapshot *Snapshot  `json:"snapshot,omitempty"`
	Upgrade  *Upgrade   `json:"upgrade,omitempty"`
	Reboot   *Reboot    `json:"reboot,omitempty"`
}

// SSH is where a node's SSH server listens, and who logs in.
type SSH struct {
	Address string `json:"address"`
	// Port defaults to 22.
	Port int `json:"port,omitempty"`
	// User defaults to root. Anyone else needs sudo without a password.
	User string `json:"user,omitempty"`
}

// Probe gathers [Facts] and changes nothing.
type Probe struct {
	// Versions are looked up in the node's package repositories. Each is exact
	// (v1.34.3), or a minor (v1.34) that stands for its newest patch.
	Versions []string `json:"versions,omitempty"`
	// Rehearsal, if set, is of the first of Versions. The later ones are checked as far as they can be before it is done.
	Rehearsal *Rehearsal `json:"rehearsal,omitempty"`
	// SentinelPath exists while the node needs a reboot. With neither it nor a command,
	// the node is asked in its distribution's own way.
	SentinelPath string `json:"sentinelPath,omitempty"`
	// SentinelCommand, a program and its arguments, is used instead of the path.
	// It exits 0 if the node needs a reboot and 1 if not; anything else is an error.
	SentinelCommand []string `json:"sentinelCommand,omitempty"`
	// SkipSentinel is for a run that does not go by it, and must not fail for it.
	SkipSentinel bool `json:"skipSentinel,omitempty"`
	// SentinelOnly leaves out every fact but RebootRequired and EtcdMembers.
	SentinelOnly bool `json:"sentinelOnly,omitempty"`
}

// Snapshot saves the etcd that a control-plane node's API server uses.
type Snapshot struct {
	// Directory defaults to /var/lib/nodegate/snapshots.
	Directory string `json:"directory,omitempty"`
	// Keep is how many of our snapshots stay, the new one included. It defaults to 3.
	Keep int `json:"keep,omitempty"`
}

// Upgrade installs kubeadm, runs it, and then installs and restarts the kubelet.
type Upgrade struct {
	// Version is exact, such as v1.34.3.
	Version string `json:"version"`
	// Apply chooses "kubeadm upgrade apply", for the first control-plane node,
	// over "kubeadm upgrade node".
	Apply bool `json:"apply,omitempty"`
	// ApplyFlags and NodeFlags are extra arguments for those two commands.
	ApplyFlags []string `json:"applyFlags,omitempty"`
	NodeFlags  []string `json:"nodeFlags,omitempty"`

	// fromFile are the flags that kubeadm's --config stands for.
	fromFile []string
}

// Rehearsal asks the programs of an upgrade whether it would work.
type Rehearsal struct {
	Upgrade Upgrade `json:"upgrade"`
	// ClusterConfiguration is that key of the ConfigMap kube-system/kubeadm-config.
	ClusterConfiguration string `json:"clusterConfiguration"`
}

// Reboot restarts the node, once no package manager or inhibitor objects. It fails only if the node stays up, as when systemd refuses.
// Success says that the reboot is on its way: only a new boot ID proves it.
type Reboot struct {
	// BootID is the boot to end. A node that has left it already does nothing.
	BootID string `json:"bootID"`
	// Delay passes before the shutdown begins. It is at least five seconds.
	Delay metav1.Duration `json:"delay,omitzero"`
}

// Kind is "probe", "prepare", "snapshot", "upgrade" or "reboot".
func (t Task) Kind() string { return strings.Join(t.kinds(), "+") }

func (t Task) kinds() []string {
	var kinds []string
	if t.Probe != nil {
		kinds = append(kinds, "probe")
	}
	if t.Prepare != nil {
		kinds = append(kinds, "prepare")
	}
	if t.Snapshot != nil {
		kinds = append(kinds, "snapshot")
	}
	if t.Upgrade != nil {
		kinds = append(kinds, "upgrade")
	}
	if t.Reboot != nil {
		kinds = append(kinds, "reboot")
	}
	return kinds
}

// Encode returns the value for [TaskVariable]. It holds no dollar sign, because
// the kubelet would expand $(NAME) and $$ in a user's arguments.
func (t Task) Encode() string {
	data, _ := json.Marshal(t) // Plain data always encodes.
	return strings.ReplaceAll(string(data), "$", `\u0024`)
}

// ParseTask decodes and validates a task.
func ParseTask(data []byte) (Task, error) {
	var task Task
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&task); err != nil {
		return Task{}, fmt.Errorf("decoding the task: %w", err)
	}
	if err := task.Validate(); err != nil {
		return Task{}, err
	}
	return task, nil
}

var (
	// An ID becomes a directory's name and a unit's.
	validID      = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9.-]{0,199}$`)
	exactVersion = regexp.MustCompile(`^v1\.(0|[1-9]\d{0,3})\.(0|[1-9]\d{0,3})$`)
	minorVersion = regexp.MustCompile(`^v1\.(0|[1-9]\d{0,3})$`)
)

// Validate reports everything that is wrong with the task.
func (t Task) Validate() error {
	var problems []error
	if !validID.MatchString(t.ID) {
		problems = append(problems, fmt.Errorf("id %q is not 1 to 200 letters, digits, dots and dashes", t.ID))
	}
	if t.Timeout.Duration <= 0 {
		problems = append(problems, errors.New("the timeout must be positive"))
	}
	if len(t.kinds()) != 1 {
		problems = append(problems, errors.New("a task is exactly one of probe, prepare, snapshot, upgrade and reboot"))
	}
	return errors.Join(append(problems,
		t.SSH.validate(), t.Probe.validate(), t.Prepare.validate(), t.Snapshot.validate(), t.Upgrade.validate(), t.Reboot.validate())...)
}

func (s *SSH) validate() error {
	switch {
	case s == nil:
		return nil
	case s.Address == "":
		return errors.New("ssh needs the node's address")
	case s.Port < 0 || s.Port > 65535:
		return fmt.Errorf("ssh port %d is not between 1 and 65535", s.Port)
	}
	return nil
}

func (p *Probe) validate() error {
	if p == nil {
		return nil
	}
	problems := []error{absolute("sentinel path", p.SentinelPath), p.Rehearsal.validate()}
	for _, version := range p.Versions {
		if !exactVersion.MatchString(version) && !minorVersion.MatchString(version) {
			problems = append(problems, fmt.Errorf("version %q is neither like v1.34.3 nor like v1.34", version))
		}
	}
	return errors.Join(problems...)
}

func (r *Rehearsal) validate() error {
	if r == nil {
		return nil
	}
	return r.Upgrade.validate()
}

func (s *Snapshot) validate() error {
	switch {
	case s == nil:
		return nil
	case s.Keep < 0:
		return fmt.Errorf("cannot keep %d snapshots", s.Keep)
	}
	return absolute("snapshot directory", s.Directory)
}

func (u *Upgrade) validate() error {
	switch {
	case u == nil:
		return nil
	case !exactVersion.MatchString(u.Version):
		return fmt.Errorf("version %q is not a release such as v1.34.3", u.Version)
	}
	return errors.Join(ValidateKubeadmFlags(u.ApplyFlags), ValidateKubeadmFlags(u.NodeFlags))
}

func (r *Reboot) validate() error {
	if r != nil && r.BootID == "" {
		return errors.New("a reboot needs the node's current boot ID")
	}
	return nil
}

func absolute(what, name string) error {
	if name != "" && !path.IsAbs(name) {
		return fmt.Errorf("%s %q is not absolute", what, name)
	}
	return nil
}
