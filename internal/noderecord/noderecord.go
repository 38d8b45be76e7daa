// Package noderecord is the form of the ConfigMap nodegate-recovery: what each node that was
// taken still owes. Package recovery writes it, and the gates workloadsRecovered and smokeTest read it.
package noderecord

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/internal/configmap"
	"github.com/nodegate/nodegate/internal/smoke"
	"github.com/nodegate/nodegate/internal/words"
)

// Where the record is stored.
const (
	Name = "nodegate-recovery"
	Key  = "record.json"
)

// Record is keyed by node name throughout.
type Record struct {
	// At is when its writer last finished a look at every node.
	At time.Time `json:"at,omitzero"`
	// AllTaken is set while Taken covers every actor, and not only runs.
	AllTaken bool             `json:"allTaken,omitempty"`
	Taken    map[string]Taken `json:"taken,omitempty"`
	// Boots holds the [BootOf] each node that needs no smoke test. It is nil unless every new boot gets one.
	Boots map[string]string `json:"boots,omitzero"`
	Smoke map[string]Smoke  `json:"smoke,omitempty"`
	// Recovered holds the nodes whose workloads came back most recently.
	Recovered map[string]Recovered `json:"recovered,omitempty"`
	// Gone tells when a Node was deleted. A machine that joins again under its name, as after a new install, owes what it did.
	Gone map[string]time.Time `json:"gone,omitempty"`
}

// Recovered is a node that owes no more workloads.
type Recovered struct {
	At time.Time `json:"at"`
	// LeftOut is as in [Taken].
	LeftOut []string `json:"leftOut,omitempty"`
}

// Damaged tells whether a node may be why the gates are closed. Besides one that owes, that is
// one which was taken lately, and on which a pod fails that another node's drain has put there.
func (r *Record) Damaged(node *corev1.Node) bool {
	if taken := r.Taken[node.Name]; len(taken.Faults()) > 0 || r.NeedsSmokeTest(node) {
		return true
	}
	if _, isRecent := r.Recovered[node.Name]; !isRecent {
		return false
	}
	for _, taken := range r.Taken {
		if slices.ContainsFunc(taken.Workloads, func(w Workload) bool { return w.FailsOn == node.Name }) {
			return true
		}
	}
	return false
}

// Read gives the zero Record for a missing ConfigMap.
func Read(configMap *corev1.ConfigMap) (record Record, err error) {
	err = configmap.DecodeJSON(configMap, Key, &record)
	return record, err
}

// Taken is a node from when it was taken until its workloads are back.
type Taken struct {
	// Version is the cluster's resource version at which the workloads were counted.
	Version string `json:"version"`
	// Boot and Labels are the node's then, if it had a DaemonSet's pod.
	Boot   string            `json:"boot,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// WasCordoned tells that an uncordon is the node's return. Otherwise the end of its slot is.
	WasCordoned bool `json:"wasCordoned,omitempty"`
	// ReturnedAt is zero until then. It stays if the node is taken again before it has recovered.
	ReturnedAt time.Time `json:"returnedAt,omitzero"`
	// Workloads are those that have yet to be back and stable.
	Workloads []Workload `json:"workloads,omitempty"`
	// LeftOut names each that was passed over with fewer pods than it had, since nothing tells that it wants them.
	LeftOut []string `json:"leftOut,omitempty"`
}

// Workload is a controller that had a pod on the node.
type Workload struct {
	Owner
	// Had is how many Ready pods it had: in the cluster, or for a DaemonSet on the node.
	Had int `json:"had"`
	// Revisions are those of its pods then.
	Revisions []string `json:"revisions,omitempty"`
	// Fault says what it lacks. FailsOn is the node of the pod that this names, if that has one.
	Fault   string `json:"fault,omitempty"`
	FailsOn string `json:"failsOn,omitempty"`
	// Lacked is set once it has had a fault. It then holds the others even while the node is out again.
	Lacked bool `json:"lacked,omitempty"`
	// WholeSince is zero while it has a fault, or has not been looked at.
	WholeSince time.Time `json:"wholeSince,omitzero"`
}

// Owner names a workload.
type Owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
}

func (o Owner) String() string { return o.Kind + " " + o.Namespace + "/" + o.Name }

// Is tells whether both name one workload, though its API may have moved on to another version.
func (o Owner) Is(other Owner) bool {
	return o.String() == other.String() && path.Dir(o.APIVersion) == path.Dir(other.APIVersion)
}

// Faults lists what the workloads lack.
func (t *Taken) Faults() (faults []string) {
	for i := range t.Workloads {
		if fault := t.Workloads[i].Fault; fault != "" {
			faults = append(faults, fault)
		}
	}
	return faults
}

// Settling is true while every workload that is awaited has been seen whole.
func (t *Taken) Settling() bool {
	return len(t.Workloads) > 0 && !slices.ContainsFunc(t.Workloads, func(w Workload) bool { return w.WholeSince.IsZero() })
}

// Awaited says what the node's recovery waits for, or is empty.
func (t *Taken) Awaited() string {
	switch faults := t.Faults(); {
	case len(faults) > 2:
		return fmt.Sprintf("%s; and %d more", strings.Join(faults[:2], "; "), len(faults)-2)
	case len(faults) > 0:
		return strings.Join(faults, "; ")
	case len(t.Workloads) > 0:
		return words.Count(len(t.Workloads), "workload") + " must prove stable"
	}
	return ""
}

// Smoke is the smoke test of one boot of a node.
type Smoke struct {
	Boot  string     `json:"boot"`
	State SmokeState `json:"state"`
	Since time.Time  `json:"since"`
	// Evidence says what the test waits for, or which check failed.
	Evidence string `json:"evidence,omitempty"`
	// LeftOut names each check that could not be made, and why.
	LeftOut []string `json:"leftOut,omitempty"`

	// Faults are the checks that have failed here and passed on another node. They are never left out.
	Faults []smoke.Check `json:"faults,omitempty"`
	// Attempt numbers the test's pods, and NotBefore is when the next may start.
	Attempt   int       `json:"attempt,omitempty"`
	NotBefore time.Time `json:"notBefore,omitzero"`
	// NoPull is set once an untouched node has failed to pull the image too.
	NoPull bool `json:"noPull,omitempty"`
}

// SmokeState is how far a smoke test has come.
type SmokeState string

// A test that has failed is tried again until it is done.
const (
	SmokePending SmokeState = "Pending"
	SmokeFailed  SmokeState = "Failed"
	SmokeDone    SmokeState = "Done"
)

// BootOf changes with the node's identity, boot ID and kubelet.
func BootOf(node *corev1.Node) string {
	info := &node.Status.NodeInfo
	sum := sha256.Sum256([]byte(string(node.UID) + "/" + info.BootID + "/" + info.KubeletVersion))
	return hex.EncodeToString(sum[:5])
}

// NeedsSmokeTest is false of a node that merely joined, which would hold a growing cluster for ever.
func (r *Record) NeedsSmokeTest(node *corev1.Node) bool {
	return r.IsNewBoot(node.Name, BootOf(node))
}

// IsNewBoot is NeedsSmokeTest for a caller who has the node's [BootOf] at hand.
func (r *Record) IsNewBoot(node, boot string) bool {
	proven, known := r.Boots[node]
	return known && proven != boot
}

// SmokeOf is the test of the node's present boot, which is pending if it has not begun.
func (r *Record) SmokeOf(node *corev1.Node) Smoke {
	if test := r.Smoke[node.Name]; test.Boot == BootOf(node) {
		return test
	}
	return Smoke{Boot: BootOf(node), State: SmokePending, Evidence: "its smoke test has not begun"}
}
