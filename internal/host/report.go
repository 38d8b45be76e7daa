package host

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/internal/words"
)

// MaxReportBytes is the most that the kubelet keeps of a termination message.
const MaxReportBytes = 4096

// Report is how a task ended. It is the pod's termination message.
type Report struct {
	// Error is empty if the task succeeded.
	Error string `json:"error,omitempty"`
	// Output is the end of the log, if the task failed.
	Output string `json:"output,omitempty"`
	// Log is the path of the whole log on the node.
	Log string `json:"log,omitempty"`
	// Facts answers a probe.
	Facts *Facts `json:"facts,omitempty"`
	// Snapshot answers a snapshot.
	Snapshot *SnapshotFile `json:"snapshot,omitempty"`
}

// SnapshotFile is a verified etcd snapshot on the node.
type SnapshotFile struct {
	Path  string `json:"path"`
	Bytes int64  `json:"bytes"`
	// SHA256 is of the whole file, as sha256sum prints it.
	SHA256 string `json:"sha256"`
}

// Facts is what a probe saw.
type Facts struct {
	RebootRequired bool `json:"rebootRequired,omitempty"`
	// EtcdMembers are the names that etcd gives its members, sorted, if kubeadm runs
	// etcd on this node. A member that has not started yet goes by its peer URL.
	EtcdMembers []string `json:"etcdMembers,omitempty"`

	// Kubeadm is whether kubeadm set this node up, and is still installed.
	Kubeadm bool `json:"kubeadm,omitempty"`
	// ControlPlane is whether the node has an API server manifest, which is how kubeadm tells.
	ControlPlane bool `json:"controlPlane,omitempty"`
	// PackageManager is "apt" or "dnf", or empty if neither installed kubeadm and the kubelet.
	PackageManager string `json:"packageManager,omitempty"`
	// Packages has an entry for each version asked about, if there is a package manager.
	Packages []Availability `json:"packages,omitempty"`
	// Disks has the free space under each directory that an upgrade writes to.
	Disks []Disk `json:"disks,omitempty"`
	// StrayManifests are files that the kubelet runs as second definitions of a static pod.
	StrayManifests []StrayManifest `json:"strayManifests,omitempty"`
	// APIServerFlags are those in the manifest that kubeadm would not write unasked.
	// It drops each of them that kubeadm-config lacks.
	APIServerFlags []Flag `json:"apiServerFlags,omitempty"`
	// CgroupV1 is whether the node still uses cgroup v1.
	CgroupV1 bool `json:"cgroupV1,omitempty"`
	// CgroupV1Allowed is whether the kubelet's configuration has failCgroupV1: false.
	CgroupV1Allowed bool `json:"cgroupV1Allowed,omitempty"`
	// Truncated is whether APIServerFlags or StrayManifests were cut to fit the report.
	Truncated bool `json:"truncated,omitempty"`
}

// Availability is whether the node can install a version. Either Found or Error is set.
type Availability struct {
	// Wanted is as the probe gave it.
	Wanted string `json:"wanted"`
	// Found is the exact version.
	Found string `json:"found,omitempty"`
	Error string `json:"error,omitempty"`
}

// Disk is the room under one directory, in bytes.
type Disk struct {
	Path string `json:"path"`
	Free int64  `json:"free"`
	// Needed is an estimate of what one upgrade writes there.
	Needed int64 `json:"needed"`
}

// StrayManifest is a file that defines a static pod which another file should define.
type StrayManifest struct {
	Path string `json:"path"`
	Pod  string `json:"pod"`
}

// Flag is a command-line flag as --name=value. Flags can be compared with ==.
type Flag string

// NewFlag makes a flag. The end of a long value gives way to a digest, so that a
// report has room for many.
func NewFlag(name, value string) Flag {
	const longest = 48
	if len(value) > longest {
		sum := sha256.Sum256([]byte(value))
		value = fmt.Sprintf("%s%x", words.Truncate(value, longest-8), sum[:4])
	}
	return Flag("--" + name + "=" + value)
}

// Name is the flag without its value, such as --audit-log-path.
func (f Flag) Name() string {
	name, _, _ := strings.Cut(string(f), "=")
	return name
}

// ParseReport decodes a termination message.
func ParseReport(message string) (Report, error) {
	var report Report
	if err := json.Unmarshal([]byte(message), &report); err != nil {
		return Report{}, fmt.Errorf("decoding the node's report: %w", err)
	}
	return report, nil
}

// Encode returns one line of JSON, shorter than [MaxReportBytes]. What matters
// least is cut first. A repository's password, which dnf prints in its errors, is left
// out, since reports end up in a run's status.
func (r Report) Encode() string {
	r.Error, r.Output = redact(r.Error), redact(r.Output)
	if r.Facts != nil {
		facts := *r.Facts
		facts.Packages = slices.Clone(facts.Packages)
		for i := range facts.Packages {
			facts.Packages[i].Error = redact(facts.Packages[i].Error)
		}
		r.Facts = &facts
	}
	for {
		data, _ := json.Marshal(r) //nolint:errchkjson // Plain data always encodes.
		if len(data) < MaxReportBytes {
			return string(data)
		}
		if !r.shrink() {
			r = Report{Error: "the report is too long for a termination message; read the pod's log"}
		}
	}
}

var urlCredentials = regexp.MustCompile(`://[^/\s]+@`)

func redact(text string) string { return urlCredentials.ReplaceAllString(text, "://***@") }

// shrink makes the report a little shorter, if it can.
func (r *Report) shrink() bool {
	const step, shortError = 64, 512
	switch {
	case len(r.Error) > shortError && len(r.Error) > len(r.Output):
		r.Error = words.Truncate(r.Error, len(r.Error)*3/4)
	case r.Output != "":
		cut := min(len(r.Output), max(step, len(r.Output)-MaxReportBytes))
		r.Output = strings.ToValidUTF8(r.Output[cut:], "")
	default:
		return r.Facts != nil && r.Facts.shrink()
	}
	return true
}

func (f *Facts) shrink() bool {
	const shortError = 160
	wordy := slices.IndexFunc(f.Packages, func(a Availability) bool { return len(a.Error) > shortError })
	switch {
	case wordy >= 0:
		f.Packages[wordy].Error = words.Truncate(f.Packages[wordy].Error, shortError)
	case len(f.StrayManifests) > max(1, len(f.APIServerFlags)):
		f.StrayManifests, f.Truncated = f.StrayManifests[:len(f.StrayManifests)-1], true
	case len(f.APIServerFlags) > 0:
		f.APIServerFlags, f.Truncated = f.APIServerFlags[:len(f.APIServerFlags)-1], true
	default:
		return false
	}
	return true
}
