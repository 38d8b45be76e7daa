package kured

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/nodegate/nodegate/internal/manifest"
)

// MaxManifestSize is the most bytes that InManifest accepts.
const MaxManifestSize = 1 << 20

type daemonSet struct {
	Metadata struct {
		Name, Namespace string
		Annotations     map[string]string
	}
	Spec struct{ Template struct{ Spec podSpec } }
}

func (set *daemonSet) installations(namespace string) []Installation {
	pod := set.Spec.Template.Spec
	i := slices.IndexFunc(pod.Containers, container.isKured)
	if i < 0 {
		return nil
	}
	return []Installation{{namespace: cmp.Or(set.Metadata.Namespace, namespace), name: set.Metadata.Name, annotations: set.Metadata.Annotations, pod: pod, container: pod.Containers[i]}}
}

func (c container) isKured() bool {
	repository, _, _ := strings.Cut(strings.ReplaceAll(path.Base(c.Image), "@", ":"), ":")
	return repository == "kured" || len(c.Command) > 0 && path.Base(c.Command[0]) == "kured"
}

// InManifest finds kured in YAML or JSON documents, Lists among them: as a
// DaemonSet, a Flux HelmRelease or the values of its chart. The namespace, if not
// empty, is that of objects which name none, and chooses among several.
func InManifest(data []byte, namespace string) ([]Installation, error) {
	if len(data) > MaxManifestSize {
		return nil, fmt.Errorf("the manifest is larger than the limit of %d MiB", MaxManifestSize>>20)
	}
	documents, err := manifest.Documents(data)
	if err != nil {
		return nil, fmt.Errorf("the manifest is neither valid YAML nor JSON: %w", err)
	}
	found, err := inDocuments(documents, namespace)
	if err != nil {
		return nil, fmt.Errorf("reading the manifest: %w", err)
	}
	if within := slices.DeleteFunc(slices.Clone(found), func(in Installation) bool { return in.namespace != namespace }); namespace != "" && len(within) > 0 {
		return within, nil
	}
	return found, nil
}

func inDocuments(documents []*yaml.Node, namespace string) ([]Installation, error) {
	var found []Installation
	var values []*yaml.Node
	for _, document := range documents {
		more, err := inObject(document, namespace)
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
		if isChartValues(document) {
			values = append(values, document)
		}
	}
	switch {
	case len(found) > 0 || len(values) == 0:
		return found, nil
	case len(values) > 1:
		return nil, errors.New("several documents hold chart values; merge them, or " + renderAdvice)
	}
	in, err := fromChart(values[0], "", namespace)
	return []Installation{in}, err
}

func inObject(document *yaml.Node, namespace string) ([]Installation, error) {
	var list struct{ Items []yaml.Node }
	if err := document.Decode(&list); err != nil {
		if document.Kind == yaml.MappingNode {
			return nil, err
		}
		return nil, fmt.Errorf("the document at line %d is not a Kubernetes object", document.Line)
	}
	var found []Installation
	for _, object := range append(list.Items, *document) {
		more, err := inItem(&object, namespace)
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	return found, nil
}

func inItem(object *yaml.Node, namespace string) ([]Installation, error) {
	var header struct{ Kind string }
	_ = object.Decode(&header) // What has no kind is not kured.
	switch header.Kind {
	case "DaemonSet":
		var set daemonSet
		err := object.Decode(&set)
		return set.installations(namespace), err
	case "HelmRelease":
		return inHelmRelease(object, namespace)
	}
	return nil, nil
}

// InDaemonSets finds kured among live DaemonSets.
func InDaemonSets(sets []appsv1.DaemonSet) ([]Installation, error) {
	var found []Installation
	for i := range sets {
		set, err := fromLive(&sets[i])
		if err != nil {
			return nil, fmt.Errorf("reading the DaemonSet %s: %w", sets[i].Name, err)
		}
		found = append(found, set.installations("")...)
	}
	return found, nil
}

func fromLive(live *appsv1.DaemonSet) (set daemonSet, err error) {
	// Annotations may hold any text, so they do not go through YAML.
	bare := *live
	bare.Annotations, set.Metadata.Annotations = nil, live.Annotations
	data, err := json.Marshal(&bare)
	if err != nil {
		return set, err
	}
	documents, err := manifest.FromJSON(data)
	if err == nil {
		err = documents[0].Decode(&set)
	}
	return set, err
}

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
