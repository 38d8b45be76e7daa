package kured

import (
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These types hold only what is read, and values as text, so that an unquoted
// 2 or true is no error.
type podSpec struct {
	ServiceAccountName string `yaml:"serviceAccountName"`
	// ServiceAccount is the former name of ServiceAccountName, which the API server still honours.
	ServiceAccount string            `yaml:"serviceAccount"`
	NodeName       string            `yaml:"nodeName"`
	NodeSelector   map[string]string `yaml:"nodeSelector"`
	Affinity       affinity
	Tolerations    []toleration
	HostNetwork    bool             `yaml:"hostNetwork"`
	DNSPolicy      corev1.DNSPolicy `yaml:"dnsPolicy"`
	HostAliases    []hostAlias      `yaml:"hostAliases"`
	InitContainers []yaml.Node      `yaml:"initContainers"`
	Containers     []container
	Volumes        []volume
}

type affinity struct {
	NodeAffinity struct {
		Required struct {
			Terms []nodeTerm `yaml:"nodeSelectorTerms"`
		} `yaml:"requiredDuringSchedulingIgnoredDuringExecution"`
	} `yaml:"nodeAffinity"`
	PodAffinity     podAffinity `yaml:"podAffinity"`
	PodAntiAffinity podAffinity `yaml:"podAntiAffinity"`
}

type nodeTerm struct {
	MatchExpressions []corev1.NodeSelectorRequirement `yaml:"matchExpressions"`
	MatchFields      []corev1.NodeSelectorRequirement `yaml:"matchFields"`
}

type podAffinity struct {
	Required []yaml.Node `yaml:"requiredDuringSchedulingIgnoredDuringExecution"`
}

type toleration struct {
	Key, Value string
	Operator   corev1.TolerationOperator
	Effect     corev1.TaintEffect
}

type hostAlias struct{ Hostnames []string }

type container struct {
	Image         string
	Command, Args []string
	WorkingDir    string `yaml:"workingDir"`
	Env           []variable
	EnvFrom       []yaml.Node   `yaml:"envFrom"`
	VolumeMounts  []volumeMount `yaml:"volumeMounts"`
	// substituted is set for one made from the chart's values, in which Flux may replace each ${NAME}.
	substituted bool
}

type variable struct {
	Name, Value string
	ValueFrom   *struct{} `yaml:"valueFrom"`
}

type volume struct {
	Name     string
	HostPath hostPath `yaml:"hostPath"`
}

type hostPath struct{ Path string }

type volumeMount struct {
	Name        string
	MountPath   string `yaml:"mountPath"`
	SubPath     string `yaml:"subPath"`
	SubPathExpr string `yaml:"subPathExpr"`
}

// mountOf finds the innermost mount that holds a file, and the file's path within it.
func (c *container) mountOf(file string) (mount *volumeMount, within string) {
	for i := range c.VolumeMounts {
		rest, inside := strings.CutPrefix(resolvedDirectory(file), resolvedDirectory(c.VolumeMounts[i].MountPath))
		if inside && (mount == nil || len(rest) < len(within)) {
			mount, within = &c.VolumeMounts[i], rest
		}
	}
	return mount, within
}

// resolvedDirectory ends a path in a slash, and follows the link from /var/run to /run in kured's image.
func resolvedDirectory(name string) string {
	name = strings.TrimSuffix(path.Join("/", name), "/") + "/"
	if rest, linked := strings.CutPrefix(name, "/var/run/"); linked {
		return "/run/" + rest
	}
	return name
}

// hostPathOf gives what a mount shows of the host, or "" if it is no fixed path there.
func (p *podSpec) hostPathOf(mount *volumeMount) string {
	i := slices.IndexFunc(p.Volumes, func(v volume) bool { return v.Name == mount.Name && v.HostPath.Path != "" })
	if i < 0 || mount.SubPathExpr != "" {
		return ""
	}
	return path.Join(p.Volumes[i].HostPath.Path, mount.SubPath)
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

func (p *podSpec) usesClusterDNS() bool {
	clusterFirst := p.DNSPolicy == "" || p.DNSPolicy == corev1.DNSClusterFirst
	return clusterFirst && !p.HostNetwork || p.DNSPolicy == corev1.DNSClusterFirstWithHostNet
}
