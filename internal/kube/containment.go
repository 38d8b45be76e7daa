package kube

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The annotations that nodegate contain sets with its cordon. The chart's match conditions name the first two.
const (
	ContainedByAnnotation  = "nodegate.dev/contained-by"
	ContainedAtAnnotation  = "nodegate.dev/contained-at"
	ContainedForAnnotation = "nodegate.dev/contained-for"
)

// ContainmentAnnotations lists them.
var ContainmentAnnotations = []string{ContainedByAnnotation, ContainedAtAnnotation, ContainedForAnnotation}

// Containment is a cordon that keeps new pods off a sick node, and admits nothing.
type Containment struct {
	User, Reason string
	Since        time.Time
}

// ContainmentOf ends with the cordon, though kubectl uncordon leaves the annotations.
func ContainmentOf(node *corev1.Node) (containment Containment, isContained bool) {
	user := node.Annotations[ContainedByAnnotation]
	if user == "" || !node.Spec.Unschedulable {
		return Containment{}, false
	}
	since, _ := time.Parse(time.RFC3339Nano, node.Annotations[ContainedAtAnnotation]) // The time is only for show.
	return Containment{User: user, Reason: node.Annotations[ContainedForAnnotation], Since: since.UTC()}, true
}
