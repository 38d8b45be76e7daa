package kured

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
)

// chartValues are the values of kured's Helm chart that bear on an import.
type chartValues struct {
	NameOverride     string `yaml:"nameOverride"`
	FullnameOverride string `yaml:"fullnameOverride"`
	ServiceAccount   struct {
		Create bool
		Name   string
	} `yaml:"serviceAccount"`
	DSAnnotations map[string]string `yaml:"dsAnnotations"`
	Configuration map[string]chartValue
	ExtraArgs     map[string]chartValue `yaml:"extraArgs"`
	ExtraEnvVars  []variable            `yaml:"extraEnvVars"`
	HostNetwork   bool                  `yaml:"hostNetwork"`
	// NodeSelector holds nil for a default that the values remove.
	NodeSelector map[string]*string `yaml:"nodeSelector"`
	Tolerations  []toleration
	Affinity     affinity
	Volumes      []volume
	VolumeMounts []volumeMount `yaml:"volumeMounts"`
	// InitContainers is a list, though the chart's default is {}.
	InitContainers yaml.Node `yaml:"initContainers"`
}

// chartValue is what the chart writes for a value: each item of a list, and
// nothing for what a template takes as false.
type chartValue []string

// UnmarshalYAML reads as Helm does, for which an unquoted yes or no is a boolean.
func (v *chartValue) UnmarshalYAML(node *yaml.Node) error {
	var flag bool
	var number float64
	switch isPlain := node.Style == 0; {
	case node.Kind == yaml.SequenceNode:
		return node.Decode((*[]string)(v))
	case node.Kind != yaml.ScalarNode:
		return fmt.Errorf("line %d: write a single value or a list, not a mapping", node.Line)
	case isPlain && node.Decode(&flag) == nil:
		if flag {
			*v = chartValue{"true"}
		}
	case node.Value == "", node.Decode(&number) == nil && number == 0:
	default:
		*v = chartValue{node.Value}
	}
	return nil
}

// Keys of configuration that the chart does more with than pass on.
const (
	mountSentinelKey   = "useRebootSentinelHostPath"
	sentinelKey        = "rebootSentinel"
	sentinelCommandKey = "rebootSentinelCommand"
	forceRebootKey     = "forceReboot"
)

// flagOfKey finds the flag for a key of configuration, such as lock-ttl for lockTtl.
func flagOfKey(key string) (name string, known bool) {
	name = strings.ToLower(capital.ReplaceAllString(key, "-$0"))
	_, known = flags[name]
	return name, known && !strings.Contains(key, "-")
}

var capital = regexp.MustCompile(`[A-Z]`)

// isChartValues tells kured's values from other documents that have no kind.
func isChartValues(document *yaml.Node) bool {
	var values map[string]yaml.Node
	if document.Decode(&values) != nil {
		return false
	}
	has := func(key string) bool { _, ok := values[key]; return ok }
	// A parent chart keeps kured's values under a key, and its other values are not kured's.
	if has("kind") || has("apiVersion") || has("kured") {
		return false
	}
	if configuration := values["configuration"]; len(configuration.Content) > 0 {
		return slices.ContainsFunc(configuration.Content, func(key *yaml.Node) bool {
			_, known := flagOfKey(key.Value)
			return known || key.Value == mountSentinelKey
		})
	}
	return slices.ContainsFunc([]string{"configuration", "dsAnnotations", "extraArgs", "extraEnvVars", "nodeSelector", "tolerations", "affinity"}, has)
}

// fromChart gives the installation that the chart makes. The release's name may be unknown.
func fromChart(document *yaml.Node, release, namespace string) (Installation, error) {
	values, err := readChartValues(document)
	if err != nil {
		return Installation{}, fmt.Errorf("the chart's values: %w", err)
	}
	args, notes := values.arguments()
	pod, name := values.pod(args), values.fullName(release)
	pod.ServiceAccountName = values.ServiceAccount.Name
	if values.ServiceAccount.Create {
		pod.ServiceAccountName = cmp.Or(pod.ServiceAccountName, name)
	}
	if strings.Contains(pod.ServiceAccountName, "*") {
		notes = append(notes, "the service account is named after the Helm release, which the input does not tell, so the policy holds "+name+"; narrow the kured rule's users")
	}
	return Installation{namespace: namespace, name: strings.Trim(name, "*"), annotations: values.DSAnnotations, pod: pod, container: pod.Containers[0], notes: notes}, nil
}

// readChartValues lays the values over the chart's defaults.
func readChartValues(document *yaml.Node) (*chartValues, error) {
	values := &chartValues{NodeSelector: map[string]*string{corev1.LabelOSStable: new("linux")}}
	values.ServiceAccount.Create = true
	if err := document.Decode(values); err != nil {
		return nil, err
	}
	configuration := map[string]chartValue{mountSentinelKey: {"true"}, sentinelKey: {flags["reboot-sentinel"].fallback}}
	maps.Copy(configuration, values.Configuration)
	values.Configuration = configuration
	for _, key := range slices.Sorted(maps.Keys(configuration)) {
		if name, known := flagOfKey(key); known && len(configuration[key]) > 1 && flags[name].kind != commaList && flags[name].kind != repeated {
			return nil, fmt.Errorf("configuration.%s takes one value, not a list", key)
		}
	}
	return values, nil
}

// fullName is the DaemonSet's name or, without the release's, a pattern for it.
func (v *chartValues) fullName(release string) string {
	const longest = 63
	name := cmp.Or(v.NameOverride, "kured")
	switch {
	case v.FullnameOverride != "":
		name = v.FullnameOverride
	case release == "", hasPlaceholder(release):
		return "*" + name + "*"
	case strings.Contains(release, name):
		name = release
	default:
		name = release + "-" + name
	}
	return strings.TrimSuffix(name[:min(len(name), longest)], "-")
}

const sentinelMountPath = "/sentinel"

func (v *chartValues) mountsSentinel() bool { return len(v.Configuration[mountSentinelKey]) > 0 }

func (v *chartValues) arguments() (args, notes []string) {
	for _, key := range slices.Sorted(maps.Keys(v.Configuration)) {
		name, known := flagOfKey(key)
		switch value := v.Configuration[key]; {
		case key == mountSentinelKey && value.hasPlaceholder(): // It decides which sentinel kured has.
			args = append(args, value.arguments("reboot-sentinel")...)
		case key == mountSentinelKey, len(value) == 0:
		case !known:
			notes = append(notes, "configuration."+key+" is not carried over: it is not a value that nodegate knows of")
		case key == sentinelCommandKey && v.mountsSentinel():
			notes = append(notes, "configuration."+key+" is not carried over: the chart ignores it unless "+mountSentinelKey+" is false. For an older chart, import the DaemonSet")
		case value.hasPlaceholder():
			args = append(args, value.arguments(name)...)
		case key == sentinelKey && v.mountsSentinel():
			args = append(args, "--"+name+"="+path.Join(sentinelMountPath, path.Base(value[0])))
		case key == forceRebootKey: // Even the text "false" turns it on.
			args = append(args, "--"+name)
		default:
			args = append(args, value.arguments(name)...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v.ExtraArgs)) {
		if len(v.ExtraArgs[name]) == 0 {
			args = append(args, "--"+name)
		}
		args = append(args, v.ExtraArgs[name].arguments(name)...)
	}
	return args, notes
}

func (v chartValue) hasPlaceholder() bool { return slices.ContainsFunc(v, hasPlaceholder) }

func (v chartValue) arguments(flag string) []string {
	args := make([]string, len(v))
	for i, item := range v {
		args[i] = "--" + flag + "=" + item
	}
	return args
}

func (v *chartValues) pod(args []string) podSpec {
	kured := container{Args: args, Env: v.ExtraEnvVars, VolumeMounts: v.VolumeMounts, substituted: true}
	pod := podSpec{HostNetwork: v.HostNetwork, NodeSelector: map[string]string{}, Tolerations: v.Tolerations, Affinity: v.Affinity, Volumes: v.Volumes}
	for key, value := range v.NodeSelector {
		if value != nil {
			pod.NodeSelector[key] = *value
		}
	}
	// Any toleration in the values replaces the chart's own.
	if len(pod.Tolerations) == 0 {
		pod.Tolerations = []toleration{{Key: controlPlaneRole, Effect: corev1.TaintEffectNoSchedule}, {Key: formerControlPlaneRole, Effect: corev1.TaintEffectNoSchedule}}
	}
	if file := v.Configuration[sentinelKey]; v.mountsSentinel() && len(file) > 0 {
		kured.VolumeMounts = append(kured.VolumeMounts, volumeMount{Name: "sentinel", MountPath: sentinelMountPath})
		pod.Volumes = append(pod.Volumes, volume{Name: "sentinel", HostPath: hostPath{Path: path.Dir(file[0])}})
	}
	for _, other := range v.InitContainers.Content {
		pod.InitContainers = append(pod.InitContainers, *other)
	}
	pod.Containers = []container{kured}
	return pod
}
