package steps

import (
	"context"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// ourExclusion begins the label's value when we set it. The time at which we did follows.
const ourExclusion = "nodegate-"

func leaveLoadBalancers(ctx context.Context, s *scope) (machine.Outcome, error) {
	value, excluded := s.node.Labels[corev1.LabelNodeExcludeBalancers]
	if !excluded {
		return machine.Busy("leaving external load balancers").Within(machine.AtOnce), editNode(ctx, s, s.node, func(node *corev1.Node) {
			metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, ourExclusion+strconv.FormatInt(s.now().Unix()+1, 10))
		})
	}
	seconds, ours := strings.CutPrefix(value, ourExclusion)
	since, _ := strconv.ParseInt(seconds, 10, 64)
	delay := s.spec.Drain.LeaveLoadBalancers.Or(0)
	// A kubelet can write this label, so a time in the future must not hold the run.
	left := min(time.Unix(since, 0).Add(delay).Sub(s.now()), s.left(2*delay+machine.BusyPoll))
	if ours && left > 0 {
		return machine.Busy("out of external load balancers; waiting %s for connections to end", delay).Within(left), nil
	}
	return machine.Done, nil
}

func returnToLoadBalancers(node *corev1.Node) {
	if strings.HasPrefix(node.Labels[corev1.LabelNodeExcludeBalancers], ourExclusion) {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
}
