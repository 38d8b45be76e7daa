package requests

import (
	"fmt"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// Announcement is an Event.
type Announcement struct {
	Reason, Text string
	Warning      bool
	// News is set if people are notified too.
	News bool
}

// AnnouncementOf tells of a status that differs from the one before in more than its message.
func AnnouncementOf(before *v1alpha1.NodeRequestStatus, request *v1alpha1.NodeRequest) (announcement Announcement, isNew bool) {
	status := &request.Status
	if before.Phase == status.Phase && before.Reason == status.Reason || status.Reason == v1alpha1.RequestAPIError {
		return Announcement{}, false
	}
	text := fmt.Sprintf("Request %s of %s for %s (%q): %s", request.Name, request.Spec.Author.User, request.Spec.Node, request.Spec.Reason, status.Message)
	hasEnded := status.Phase == v1alpha1.RequestEnded
	warning := NeedsPerson(status) || hasEnded && status.Reason != v1alpha1.RequestReleased
	return Announcement{Reason: string(status.Reason), Text: text, Warning: warning, News: warning || hasEnded || status.Phase == v1alpha1.RequestDrained}, true
}

// NeedsPerson is true of a request that is unlikely to get further by itself.
func NeedsPerson(status *v1alpha1.NodeRequestStatus) bool {
	return status.Reason == v1alpha1.RequestDrainBlocked || status.Reason == v1alpha1.RequestPodsArrived || status.Reason == v1alpha1.RequestVerificationFailed
}
