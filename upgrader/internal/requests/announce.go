package requests

import (
	"fmt"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// AnnouncementOf tells of a status that differs from the one before in more than its message.
func AnnouncementOf(before *v1alpha1.NodeRequestStatus, request *v1alpha1.NodeRequest) (announcement machine.Announcement, isNew bool) {
	status := &request.Status
	if before.Phase == status.Phase && before.Reason == status.Reason || status.Reason == v1alpha1.RequestAPIError {
		return machine.Announcement{}, false
	}
	text := fmt.Sprintf("Request %s of %s for %s (%q): %s", request.Name, request.Spec.Author.User, request.Spec.Node, request.Spec.Reason, status.Message)
	hasEnded := status.Phase == v1alpha1.RequestEnded
	warning := needsPerson(status) || hasEnded && status.Reason != v1alpha1.RequestReleased
	return machine.Announcement{Reason: string(status.Reason), Text: text, Warning: warning, News: warning || hasEnded || status.Phase == v1alpha1.RequestDrained}, true
}

// needsPerson is true of a request that is unlikely to get further by itself.
func needsPerson(status *v1alpha1.NodeRequestStatus) bool {
	return status.Reason == v1alpha1.RequestDrainBlocked || status.Reason == v1alpha1.RequestPodsArrived || status.Reason == v1alpha1.RequestVerificationFailed
}
