package kured

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"go.yaml.in/yaml/v3"
)

// helmRelease is Flux's.
type helmRelease struct {
	Metadata struct{ Name, Namespace string }
	Spec     struct {
		ReleaseName      string `yaml:"releaseName"`
		TargetNamespace  string `yaml:"targetNamespace"`
		StorageNamespace string `yaml:"storageNamespace"`
		Chart            struct {
			Spec struct {
				Chart       string
				ValuesFiles []string `yaml:"valuesFiles"`
			}
		}
		ChartRef      struct{ Name string } `yaml:"chartRef"`
		Values        yaml.Node
		ValuesFrom    []yaml.Node `yaml:"valuesFrom"`
		PostRenderers []yaml.Node `yaml:"postRenderers"`
	}
}

func inHelmRelease(object *yaml.Node, namespace string) ([]Installation, error) {
	var r helmRelease
	if err := object.Decode(&r); err != nil || !r.isKured() {
		return nil, err
	}
	namespace = cmp.Or(r.Metadata.Namespace, namespace)
	in, err := fromChart(&r.Spec.Values, r.releaseName(), cmp.Or(r.Spec.TargetNamespace, namespace))
	if err != nil {
		return nil, err
	}
	if field := r.externalSource(); field != "" {
		in.incomplete = fmt.Errorf("the HelmRelease %s has %s, so the file does not hold all of kured's settings; leave the file out to read the cluster, or run: helm get manifest %s -n %s | nodegate import kured -",
			r.Metadata.Name, field, cmp.Or(r.releaseName(), "RELEASE"), cmp.Or(r.Spec.StorageNamespace, namespace, "NAMESPACE"))
	}
	return []Installation{in}, nil
}

// isKured goes by names under chartRef, since another object names the chart.
func (r *helmRelease) isKured() bool {
	if source := r.Spec.ChartRef.Name; source != "" {
		return strings.Contains(source, "kured") || r.Metadata.Name == "kured"
	}
	return path.Base(r.Spec.Chart.Spec.Chart) == "kured"
}

// releaseName is empty for a name so long that Flux shortens it with a hash.
func (r *helmRelease) releaseName() string {
	const longest = 53
	name := r.Metadata.Name
	if r.Spec.TargetNamespace != "" {
		name = r.Spec.TargetNamespace + "-" + name
	}
	if name = cmp.Or(r.Spec.ReleaseName, name); len(name) > longest {
		return ""
	}
	return name
}

// externalSource names a field that changes the DaemonSet beyond spec.values.
func (r *helmRelease) externalSource() string {
	switch {
	case len(r.Spec.ValuesFrom) > 0:
		return "valuesFrom"
	case len(r.Spec.Chart.Spec.ValuesFiles) > 0:
		return "valuesFiles"
	case len(r.Spec.PostRenderers) > 0:
		return "postRenderers"
	}
	return ""
}
