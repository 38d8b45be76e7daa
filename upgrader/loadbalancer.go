package upgrader

import (
	"context"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ourExclusion begins the label's value when we set it. The time at which we did follows.
const ourExclusion = "nodegate-"

func (t *task) leaveLoadBalancers(ctx context.Context) (outcome, error) {
	value, excluded := t.node.Labels[corev1.LabelNodeExcludeBalancers]
	if !excluded {
		return busy("leaving external load balancers").within(atOnce), t.editNode(ctx, t.node, func(node *corev1.Node) {
			metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, ourExclusion+strconv.FormatInt(time.Now().Unix()+1, 10))
		})
	}
	seconds, ours := strings.CutPrefix(value, ourExclusion)
	since, _ := strconv.ParseInt(seconds, 10, 64)
	delay := t.run.Spec.Drain.LeaveLoadBalancers.Or(0)
	// A kubelet can write this label, so a time in the future must not hold the run.
	left := min(time.Until(time.Unix(since, 0).Add(delay)), t.left(2*delay+busyPoll))
	if ours && left > 0 {
		return busy("out of external load balancers; waiting %s for connections to end", delay).within(left), nil
	}
	return done, nil
}

func returnToLoadBalancers(node *corev1.Node) {
	if strings.HasPrefix(node.Labels[corev1.LabelNodeExcludeBalancers], ourExclusion) {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
}
