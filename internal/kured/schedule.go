package kured

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/google/shlex"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/kuredlock"
)

// maxPoolWidth is the most nodes that a run works on at once.
const maxPoolWidth = 50

func (in *Installation) schedule(s *settings, concurrency int, nodes []corev1.Node) *v1alpha1.UpgradeSchedule {
	if in.isStopped() {
		s.suspend("someone has stopped kured with a lock on its DaemonSet", "find out whether nodes may reboot again")
	}
	template := v1alpha1.RunSettings{
		Reboot:      v1alpha1.RebootIfRequired,
		Sentinel:    in.sentinel(s),
		Nodes:       in.nodeSelector(s, nodes),
		RebootDelay: apiDuration(s.duration("reboot-delay")),
		// kured evicts pods that have no controller too.
		Drain: v1alpha1.Drain{Timeout: apiDuration(s.duration("drain-timeout")), Force: true},
	}
	if concurrency > 1 {
		template.Pools = []v1alpha1.Pool{{Name: "workers", MaxUnavailable: new(intstr.FromInt(min(concurrency, maxPoolWidth)))}}
	}
	period := s.duration("period")
	if period < shortestPeriod {
		s.note("--period is under an hour, but the schedule looks hourly: each look probes every node, and a run waits for its gates by itself")
	}
	return &v1alpha1.UpgradeSchedule{
		TypeMeta:   metav1.TypeMeta{APIVersion: gates.APIVersion, Kind: "UpgradeSchedule"},
		ObjectMeta: metav1.ObjectMeta{Name: "reboots"},
		Spec:       v1alpha1.UpgradeScheduleSpec{Schedule: cronEvery(period), Suspend: s.suspended, Mode: v1alpha1.ModeReboots, Template: template},
	}
}

func apiDuration(d time.Duration) v1alpha1.Duration {
	if d = d.Round(time.Second); d == 0 {
		return ""
	}
	return v1alpha1.Duration(gates.Duration(d).String())
}

const shortestPeriod = time.Hour

func cronEvery(period time.Duration) string {
	switch hours := int(max(period, shortestPeriod).Hours()); {
	case period > 24*time.Hour:
		return "@every " + string(apiDuration(period))
	case hours == 1:
		return "@hourly"
	case hours < 24:
		return fmt.Sprintf("0 */%d * * *", hours)
	}
	return "@daily"
}

// isStopped tells whether the DaemonSet holds a lock that no kured wrote, and so none will release.
func (in *Installation) isStopped() bool {
	for key, value := range in.annotations {
		if kuredlock.IsLock(key, value) && !json.Valid([]byte(value)) {
			return true
		}
	}
	// kured dates each lock that it takes.
	return slices.ContainsFunc(kuredlock.Locks(in.annotations), func(lock kuredlock.Lock) bool { return lock.Node == "manual" || lock.Created.IsZero() })
}

// anyFailureMeansNo runs its arguments, unread by the shell, and turns each
// failure into exit code 1: a probe takes any other for an error.
const anyFailureMeansNo = `(exec "$@") || exit 1`

const setSentinel = "set template.sentinel to a file or a command on the host"

func (in *Installation) sentinel(s *settings) v1alpha1.Sentinel {
	switch {
	case s.text("reboot-sentinel-command") != "":
		return v1alpha1.Sentinel{Command: sentinelCommand(s)}
	case s.unread["reboot-sentinel-command"], s.unread["reboot-sentinel"]:
		s.suspend("kured's sentinel is set outside the DaemonSet", setSentinel)
		return v1alpha1.Sentinel{}
	}
	return v1alpha1.Sentinel{Path: in.sentinelPath(s)}
}

func sentinelCommand(s *settings) []string {
	words, err := shlex.Split(s.text("reboot-sentinel-command"))
	if err == nil && len(words) == 0 {
		err = errors.New("names no program")
	}
	s.check("reboot-sentinel-command", err)
	s.note("--reboot-sentinel-command is wrapped in sh so that any failure means no reboot, as for kured. It does not get the variables of kured's container, such as KURED_NODE_ID")
	return append([]string{"sh", "-c", anyFailureMeansNo, "sentinel"}, words...)
}

// sentinelPath turns the path in kured's container into the host's.
func (in *Installation) sentinelPath(s *settings) string {
	file := s.text("reboot-sentinel")
	if file == "" {
		s.suspend("--reboot-sentinel is empty, so kured never reboots", setSentinel)
		return ""
	}
	if !path.IsAbs(file) {
		file = path.Join("/", in.container.WorkingDir, file)
	}
	mount, within := in.container.mountOf(file)
	if mount == nil {
		s.note("no volume holds --reboot-sentinel, so the schedule takes it for a path on the host; a kured that looks in its own container never saw that file")
		return file
	}
	onHost := in.pod.hostPathOf(mount)
	if onHost == "" || in.container.substituted && hasPlaceholder(onHost) {
		s.suspend("--reboot-sentinel is in a volume with no fixed path on the host", setSentinel)
		return ""
	}
	return path.Join(onHost, within)
}

// Each of these is the key of both the control plane's label and its taint.
const (
	controlPlaneRole       = "node-role.kubernetes.io/control-plane"
	formerControlPlaneRole = "node-role.kubernetes.io/master"
)

// nodeSelector selects the nodes that kured's pods run on. It is nil for all nodes.
func (in *Installation) nodeSelector(s *settings, nodes []corev1.Node) *metav1.LabelSelector {
	required, expressible := in.pod.affinityRequirements()
	if !expressible {
		s.suspend("one label selector cannot express the pod's affinity or nodeName", "limit template.nodes to kured's nodes")
	}
	if !in.pod.tolerates(corev1.Taint{Key: controlPlaneRole, Effect: corev1.TaintEffectNoSchedule}) {
		s.note("kured does not tolerate the control plane's taint, so the schedule leaves the control plane out; if yours has no taint, take that out of template.nodes")
		required = append(required,
			metav1.LabelSelectorRequirement{Key: controlPlaneRole, Operator: metav1.LabelSelectorOpDoesNotExist},
			metav1.LabelSelectorRequirement{Key: formerControlPlaneRole, Operator: metav1.LabelSelectorOpDoesNotExist})
	}
	selector := &metav1.LabelSelector{MatchLabels: in.pod.NodeSelector, MatchExpressions: required}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		s.fail("the pod's nodeSelector or affinity: %w", err)
		return nil
	}
	selector.MatchExpressions = slices.Concat(required, in.taintRequirements(s, parsed, nodes))
	if len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return nil
	}
	return selector
}

// taintRequirements leaves tainted nodes out by name, since a selector sees only labels.
func (in *Installation) taintRequirements(s *settings, selected labels.Selector, nodes []corev1.Node) []metav1.LabelSelectorRequirement {
	if in.pod.toleratesEveryTaint() {
		return nil
	}
	var hostnames []string
	for i := range nodes {
		node := &nodes[i]
		if !selected.Matches(labels.Set(node.Labels)) || !slices.ContainsFunc(node.Spec.Taints, in.pod.isKeptOffBy) {
			continue
		}
		if hostname := node.Labels[corev1.LabelHostname]; hostname != "" {
			hostnames = append(hostnames, hostname)
		} else {
			s.suspend("a taint keeps kured off "+node.Name+", which has no hostname label", "leave it out of template.nodes")
		}
	}
	if len(hostnames) == 0 {
		s.note("kured skips nodes with a taint that it does not tolerate, but a schedule sees only labels: leave any such nodes out of template.nodes. With --schedule and no FILE, today's are left out for you")
		return nil
	}
	s.note("the schedule leaves out by name the nodes whose taints kured does not tolerate; to cover later ones too, use a label of theirs in template.nodes")
	slices.Sort(hostnames)
	return []metav1.LabelSelectorRequirement{{Key: corev1.LabelHostname, Operator: metav1.LabelSelectorOpNotIn, Values: hostnames}}
}
