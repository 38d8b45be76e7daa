package kured

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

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
		s.errors = append(s.errors, fmt.Errorf("the pod's nodeSelector or affinity: %w", err))
		return nil
	}
	selector.MatchExpressions = slices.Concat(required, in.taintRequirements(s, parsed, nodes))
	if len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return nil
	}
	return selector
}

// affinityRequirements ignores preferences, which never keep a DaemonSet's pod off a node.
func (p *podSpec) affinityRequirements() (required []metav1.LabelSelectorRequirement, expressible bool) {
	terms := p.Affinity.NodeAffinity.Required.Terms
	switch {
	case p.NodeName != "", len(p.Affinity.PodAffinity.Required) > 0, len(p.Affinity.PodAntiAffinity.Required) > 0:
		return nil, false
	case len(terms) == 0:
		return nil, true
	case len(terms) > 1, len(terms[0].MatchFields) > 0, len(terms[0].MatchExpressions) == 0:
		return nil, false
	}
	for _, e := range terms[0].MatchExpressions {
		if e.Operator == corev1.NodeSelectorOpGt || e.Operator == corev1.NodeSelectorOpLt {
			return nil, false
		}
		required = append(required, metav1.LabelSelectorRequirement{Key: e.Key, Operator: metav1.LabelSelectorOperator(e.Operator), Values: e.Values})
	}
	return required, true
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

func (p *podSpec) isKeptOffBy(taint corev1.Taint) bool {
	// Kubernetes sets these for a passing state, such as a cordon.
	passing := strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	return !passing && taint.Effect != corev1.TaintEffectPreferNoSchedule && !p.tolerates(taint)
}

// toleratesEveryTaint asks about a taint with no key, which only a toleration for any key matches.
func (p *podSpec) toleratesEveryTaint() bool {
	return p.tolerates(corev1.Taint{Effect: corev1.TaintEffectNoSchedule}) && p.tolerates(corev1.Taint{Effect: corev1.TaintEffectNoExecute})
}

func (p *podSpec) tolerates(taint corev1.Taint) bool {
	return slices.ContainsFunc(p.Tolerations, func(t toleration) bool {
		if t.Effect != "" && t.Effect != taint.Effect {
			return false
		}
		if t.Operator == corev1.TolerationOpExists {
			return t.Key == "" || t.Key == taint.Key
		}
		return t.Key != "" && t.Key == taint.Key && t.Value == taint.Value
	})
}
