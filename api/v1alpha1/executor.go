package v1alpha1

import "k8s.io/apimachinery/pkg/runtime"

// Executor is the way a run works on a node. At most one field is set.
//
// +kubebuilder:validation:MaxProperties=1
type Executor struct {
	// Host runs nodegate's own program from a privileged pod on the node.
	Host *HostExecutor `json:"host,omitempty"`
	// SSH runs the same program over SSH, from a pod on another node.
	SSH *SSHExecutor `json:"ssh,omitempty"`
	// Job runs your Job on another node.
	Job *JobExecutor `json:"job,omitempty"`
	// Replace adds a node with one Job of yours and removes the old node with another.
	Replace *ReplaceExecutor `json:"replace,omitempty"`
}

// BuiltIn reports whether nodegate's own program does the work, under host or ssh.
func (e Executor) BuiltIn() bool { return e.Job == nil && e.Replace == nil }

// HostExecutor has no settings.
type HostExecutor struct{}

// SSHExecutor says how to log in to the nodes.
type SSHExecutor struct {
	// SecretName is a Secret in nodegate's namespace with the keys ssh-privatekey and known_hosts.
	// +kubebuilder:validation:MinLength=1
	SecretName string `json:"secretName"`
	// User is root, the default, or a user who may use sudo without a password.
	User string `json:"user,omitempty"`
	// Port is the SSH port. The default is 22.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
}

// JobExecutor holds the Job that upgrades or reboots a node.
type JobExecutor struct {
	// Template has the shape of a CronJob's jobTemplate. NODEGATE_* variables tell it the node, role, step and versions.
	Template runtime.RawExtension `json:"template"`
}

// ReplaceExecutor holds the Jobs that add and remove a machine. Both have the shape of a CronJob's jobTemplate.
type ReplaceExecutor struct {
	// Create adds a node at the target version. It names the node $NODEGATE_NEW_NODE, or writes the name it chose to /dev/termination-log.
	Create runtime.RawExtension `json:"create"`
	// Remove destroys the old machine once it has been drained.
	Remove runtime.RawExtension `json:"remove"`
}

// Hook is a Job of yours that runs at a fixed point of a run.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.eachNode) && self.eachNode) || self.when in ['BeforeRun', 'AfterControlPlane']",message="eachNode needs BeforeRun or AfterControlPlane"
// +kubebuilder:validation:XValidation:rule="!(has(self.always) && self.always) || self.when in ['AfterNode', 'AfterRun']",message="always needs AfterNode or AfterRun"
// +kubebuilder:validation:XValidation:rule="!(has(self.onNode) && self.onNode) || (has(self.eachNode) && self.eachNode) || !(self.when in ['BeforeRun', 'AfterControlPlane', 'AfterRun'])",message="onNode needs a node: use a per-node point or eachNode"
type Hook struct {
	// Name identifies the hook in the status and in Job names.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')",message="use lower-case letters and digits, with dashes between them"
	Name string `json:"name"`
	// When is the point at which it runs.
	When HookPoint `json:"when"`
	// Template has the shape of a CronJob's jobTemplate.
	Template runtime.RawExtension `json:"template"`
	// OnNode runs it on its node. Otherwise it is steered away from it.
	OnNode bool `json:"onNode,omitempty"`
	// EachNode runs a run-level hook once for each node still to be done, a few at a time, without waiting for gates.
	EachNode bool `json:"eachNode,omitempty"`
	// Always makes it a clean-up hook: it also runs when the node is put back, or the run fails or is aborted.
	Always bool `json:"always,omitempty"`
	// From limits it to changes from these versions, such as "1.33.x" or ">=1.32.0 <1.34.0".
	// +kubebuilder:validation:MaxLength=100
	From string `json:"from,omitempty"`
	// To limits it to changes to these versions.
	// +kubebuilder:validation:MaxLength=100
	To string `json:"to,omitempty"`
}

// HookPoint is a point in a run.
//
// +kubebuilder:validation:Enum=BeforeRun;AfterControlPlane;AfterRun;BeforeDrain;BeforeUpgrade;BeforeReboot;AfterNode
type HookPoint string

// The points at which hooks run. The last four come once for each node.
const (
	BeforeRun         HookPoint = "BeforeRun"
	AfterControlPlane HookPoint = "AfterControlPlane"
	AfterRun          HookPoint = "AfterRun"
	BeforeDrain       HookPoint = "BeforeDrain"
	BeforeUpgrade     HookPoint = "BeforeUpgrade"
	BeforeReboot      HookPoint = "BeforeReboot"
	AfterNode         HookPoint = "AfterNode"
)
