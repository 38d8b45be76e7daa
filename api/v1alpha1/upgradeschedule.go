package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// UpgradeSchedule looks for new releases or pending reboots on a cron schedule, and reports or starts a run.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=nodegate
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 40",message="the name must be at most 40 characters, because it begins the names of its runs"
// +kubebuilder:printcolumn:name=Schedule,type=string,JSONPath=`.spec.schedule`
// +kubebuilder:printcolumn:name=Mode,type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name=Suspend,type=boolean,JSONPath=`.spec.suspend`
// +kubebuilder:printcolumn:name=Available,type=string,JSONPath=`.status.available`
// +kubebuilder:printcolumn:name=Checked,type=date,JSONPath=`.status.lastCheckTime`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
type UpgradeSchedule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   UpgradeScheduleSpec   `json:"spec"`
	Status UpgradeScheduleStatus `json:"status,omitzero"`
}

// ScheduleMode says what a schedule does.
//
// +kubebuilder:validation:Enum=Report;Patches;Minors;Reboots
type ScheduleMode string

// The modes of a schedule.
const (
	ModeReport  ScheduleMode = "Report"
	ModePatches ScheduleMode = "Patches"
	ModeMinors  ScheduleMode = "Minors"
	ModeReboots ScheduleMode = "Reboots"
)

// UpgradeScheduleSpec says when to look, and what to do then.
//
// +kubebuilder:validation:XValidation:rule="self.mode != 'Reboots' || !has(self.template) || !has(self.template.reboot) || self.template.reboot != 'Never'",message="mode Reboots has nothing to do when template.reboot is Never"
type UpgradeScheduleSpec struct {
	// Schedule is a cron expression of five fields, or a name such as @daily.
	// +kubebuilder:validation:MaxLength=100
	Schedule string `json:"schedule"`
	// TimeZone is an IANA name. The default is UTC.
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`
	// Suspend stops the schedule. A run under way goes on, and so do the looks for pending reboots.
	Suspend bool `json:"suspend,omitempty"`
	// Mode is Report to only tell of releases, Patches or Minors to install them, or Reboots.
	// +kubebuilder:default=Report
	Mode ScheduleMode `json:"mode,omitempty"`
	// Repository is the URL of the apt repository for one minor, with {minor} standing for v1.34 and the like.
	// The default is the Kubernetes project's.
	// +kubebuilder:validation:XValidation:rule="self.matches('^https?://[^[:space:]]+$')",message="use a URL that starts with http:// or https://"
	// +kubebuilder:validation:MaxLength=500
	Repository string `json:"repository,omitempty"`
	// MinReleaseAge holds back a release until this schedule has known it for so long.
	MinReleaseAge Duration `json:"minReleaseAge,omitempty"`
	// Requires lists what must hold before a minor. No run starts until it does, and each run gets the list.
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=name
	Requires []Requirement `json:"requires,omitempty"`
	// CheckEvery is the pause between two looks at which nodes need a reboot, under mode Reboots. The default is 1h.
	CheckEvery Duration `json:"checkEvery,omitempty"`
	// HistoryLimit is how many ended runs are kept. The default is 3.
	// +kubebuilder:validation:Minimum=0
	HistoryLimit *int32 `json:"historyLimit,omitempty"`
	// Template holds the settings of the runs. Under mode Reboots, its reboot defaults to IfRequired.
	Template RunSettings `json:"template,omitzero"`
}

// UpgradeScheduleStatus is what the schedule last found and did.
type UpgradeScheduleStatus struct {
	// ObservedGeneration is the generation of the spec that this status answers.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions holds Ready, which is false while the schedule is invalid, or a look-up or a start fails.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// LastScheduleTime is the last tick that was acted on.
	LastScheduleTime *metav1.Time `json:"lastScheduleTime,omitempty"`
	// NextScheduleTime is the next tick.
	NextScheduleTime *metav1.Time `json:"nextScheduleTime,omitempty"`
	// LastCheckTime is when a look-up last succeeded.
	LastCheckTime *metav1.Time `json:"lastCheckTime,omitempty"`
	// LastRebootCheckTime is when every node had last been asked whether it needs a reboot.
	LastRebootCheckTime *metav1.Time `json:"lastRebootCheckTime,omitempty"`
	// Available is the release that comes next, if there is one.
	Available string `json:"available,omitempty"`
	// Releases are the newer releases, with the time that each was first seen.
	Releases []KnownRelease `json:"releases,omitempty"`
	// LastRun is the name of the last ClusterUpgrade started.
	LastRun string `json:"lastRun,omitempty"`
}

// ScheduleReason is the reason of a schedule's Ready condition.
type ScheduleReason string

// Reasons of a schedule that is Ready.
const (
	ScheduleUpToDate          ScheduleReason = "UpToDate"
	ScheduleReleaseAvailable  ScheduleReason = "ReleaseAvailable"
	ScheduleWaiting           ScheduleReason = "WaitingForTick"
	ScheduleRunActive         ScheduleReason = "RunActive"
	ScheduleRequirementNotMet ScheduleReason = "RequirementNotMet"
	ScheduleSuspended         ScheduleReason = "Suspended"
)

// Reasons of a schedule that is not Ready.
const (
	ScheduleInvalid            ScheduleReason = "Invalid"
	ScheduleLookupFailed       ScheduleReason = "LookupFailed"
	ScheduleStartFailed        ScheduleReason = "StartFailed"
	ScheduleRequirementUnknown ScheduleReason = "RequirementUnknown"
)

// Ready reports whether the schedule can do its job.
func (r ScheduleReason) Ready() bool {
	return r != ScheduleInvalid && r != ScheduleLookupFailed && r != ScheduleStartFailed && r != ScheduleRequirementUnknown
}

// KnownRelease is a release that a schedule has seen.
type KnownRelease struct {
	// Version is the release.
	Version string `json:"version"`
	// FirstSeen is when the schedule first saw it.
	FirstSeen metav1.Time `json:"firstSeen"`
}

// UpgradeScheduleList is a list of UpgradeSchedules.
//
// +kubebuilder:object:root=true
type UpgradeScheduleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []UpgradeSchedule `json:"items"`
}
