// Package rebootmark is the form of the annotation that says of a Node that it needs a reboot,
// or that this is not known. A Reboots schedule writes it, and a node that needs none has none.
package rebootmark

import (
	"cmp"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Annotation holds a [Mark] as JSON.
const Annotation = "nodegate.dev/reboot"

// Condition shows the mark to people, with what the reboot waits for.
const Condition corev1.NodeConditionType = "nodegate.dev/RebootRequired"

// Mark is what the last look at a node found.
type Mark struct {
	// Schedule is the one that looked.
	Schedule string `json:"schedule"`
	// BootID is the boot that it saw. A mark of another boot says nothing.
	BootID string `json:"bootID"`
	// RequiredSince is when this boot was first found to need a reboot.
	RequiredSince time.Time `json:"requiredSince,omitzero"`
	// UnknownSince is when the looks began to fail, and Problem why the last one did.
	UnknownSince time.Time `json:"unknownSince,omitzero"`
	Problem      string    `json:"problem,omitempty"`
}

// Of returns the zero Mark unless the node has one of its present boot.
func Of(node *corev1.Node) Mark {
	var mark Mark
	if text := node.Annotations[Annotation]; text == "" || json.Unmarshal([]byte(text), &mark) != nil || mark.BootID != node.Status.NodeInfo.BootID {
		return Mark{}
	}
	return mark
}

// Finding is the result of one look.
type Finding struct {
	Required bool
	// Problem is set if the node could not be asked.
	Problem string
}

// After is the node's mark once a schedule has found that. A failed look forgets no reboot.
func After(node *corev1.Node, schedule string, found Finding, now time.Time) Mark {
	old := Of(node)
	mark := Mark{Schedule: schedule, BootID: node.Status.NodeInfo.BootID, RequiredSince: old.RequiredSince}
	switch {
	case old.IsRequired() && old.Schedule != schedule:
		// Two schedules may read different sentinels. Only its finder can tell that a reboot is no longer needed.
		return old
	case found.Problem != "":
		mark.UnknownSince, mark.Problem = cmp.Or(old.UnknownSince, now), found.Problem
	case found.Required:
		mark.RequiredSince = cmp.Or(old.RequiredSince, now)
	case old.Schedule != "" && old.Schedule != schedule:
		return old
	default:
		return Mark{}
	}
	return mark
}

// IsRequired tells whether the node is known to need a reboot.
func (m *Mark) IsRequired() bool { return !m.RequiredSince.IsZero() }

// IsUnknown tells whether the last look failed.
func (m *Mark) IsUnknown() bool { return !m.UnknownSince.IsZero() }

// Text is the annotation's value, which is empty for the zero Mark.
func (m *Mark) Text() string {
	if *m == (Mark{}) {
		return ""
	}
	text, _ := json.Marshal(m) // Its fields all have a JSON form.
	return string(text)
}
