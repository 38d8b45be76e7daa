// Package jobs builds the Jobs of a run and reads their outcome. It does no I/O.
package jobs

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// Step is the value of a Job's step label.
type Step string

// The steps that need a Job.
const (
	Probe    Step = "probe"
	Snapshot Step = "snapshot"
	Upgrade  Step = "upgrade"
	Reboot   Step = "reboot"
	Create   Step = "create"
	Remove   Step = "remove"
	Hook     Step = "hook"
)

// Work is what one Job is for.
type Work struct {
	Run     string
	RunUID  types.UID
	Step    Step
	Hook    string
	Attempt int32
	Timeout time.Duration

	// Node is empty for work on the whole cluster.
	Node     string
	Address  string
	Role     v1alpha1.Role
	From, To string
	BootID   string
	NewNode  string
}

// Name is the Job's name. It is the same for the same work, so a controller
// that restarts finds its Job instead of starting another.
func (w Work) Name() string {
	step := string(w.Step)
	if w.Hook != "" {
		step = w.Hook
	}
	identity := fmt.Sprintf("%s/%s/%s/%s/%d", w.RunUID, w.Step, w.Hook, w.Node, w.Attempt)
	return HashedName(identity, cut(w.Run, 20), step, w.Node)
}

// HashedName joins parts into a DNS label, which a digest of identity keeps
// unique however much of them is cut.
func HashedName(identity string, parts ...string) string {
	const readable = 52
	sum := sha256.Sum256([]byte(identity))
	return fmt.Sprintf("%s-%x", cut(strings.Join(parts, "-"), readable), sum[:5])
}

func cut(name string, limit int) string {
	name = strings.ReplaceAll(name, ".", "-")
	return strings.TrimRight(name[:min(len(name), limit)], "-")
}

func (w Work) environment() []corev1.EnvVar {
	env := []corev1.EnvVar{
		{Name: "NODEGATE_RUN", Value: w.Run},
		{Name: "NODEGATE_STEP", Value: string(w.Step)},
		{Name: "NODEGATE_HOOK", Value: w.Hook},
		{Name: "NODEGATE_NODE", Value: w.Node},
		{Name: "NODEGATE_NODE_ADDRESS", Value: w.Address},
		{Name: "NODEGATE_ROLE", Value: string(w.Role)},
		{Name: "NODEGATE_FROM_VERSION", Value: w.From},
		{Name: "NODEGATE_TO_VERSION", Value: w.To},
		{Name: "NODEGATE_BOOT_ID", Value: w.BootID},
		{Name: "NODEGATE_NEW_NODE", Value: w.NewNode},
	}
	for i := range env {
		// A kubelet reports its own address and version, and $(NAME) in them would be expanded.
		env[i].Value = strings.ReplaceAll(env[i].Value, "$", "$$")
	}
	return env
}

// Address is where other nodes reach this one. Node names often do not resolve.
func Address(node *corev1.Node) string {
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, address := range node.Status.Addresses {
			if address.Type == kind {
				return address.Address
			}
		}
	}
	return ""
}
