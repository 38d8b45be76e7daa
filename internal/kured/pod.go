package kured

import (
	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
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
