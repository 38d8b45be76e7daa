package host

import (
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
	// CgroupV1 is whether the node still uses cgroup v1.
	CgroupV1 bool `json:"cgroupV1,omitempty"`
	// Findings are those of the rehearsal.
	Findings []Finding `json:"findings,omitempty"`
	// Truncated is whether Findings or StrayManifests were cut to fit the report.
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

// Finding is something that would go wrong in an upgrade, or that it would undo.
type Finding struct {
	Check   string `json:"check"`
	Message string `json:"message"`
	// Blocks is set if the upgrade would fail.
	Blocks bool `json:"blocks,omitempty"`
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
		facts.Findings = slices.Clone(facts.Findings)
		for i := range facts.Findings {
			facts.Findings[i].Message = redact(facts.Findings[i].Message)
		}
		r.Facts = &facts
	}
	for {
		data, _ := json.Marshal(r) // Plain data always encodes.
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

// shrink keeps a blocker for as long as there is anything else to drop.
func (f *Facts) shrink() bool {
	const shortError = 160
	wordy := slices.IndexFunc(f.Packages, func(a Availability) bool { return len(a.Error) > shortError })
	warning := slices.IndexFunc(f.Findings, func(finding Finding) bool { return !finding.Blocks })
	switch {
	case wordy >= 0:
		f.Packages[wordy].Error = words.Truncate(f.Packages[wordy].Error, shortError)
	case len(f.StrayManifests) > 1:
		f.StrayManifests, f.Truncated = f.StrayManifests[:len(f.StrayManifests)-1], true
	case warning >= 0:
		f.Findings, f.Truncated = slices.Delete(f.Findings, warning, warning+1), true
	case len(f.Findings) > 1:
		f.Findings, f.Truncated = f.Findings[:len(f.Findings)-1], true
	default:
		return false
	}
	return true
}
