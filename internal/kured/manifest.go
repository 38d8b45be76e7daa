package kured

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"
	appsv1 "k8s.io/api/apps/v1"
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

// InManifest finds kured in YAML or JSON documents, Lists among them: as a
// DaemonSet, a Flux HelmRelease or the values of its chart. The namespace, if not
// empty, is that of objects which name none, and chooses among several.
func InManifest(data []byte, namespace string) ([]Installation, error) {
	if len(data) > MaxManifestSize {
		return nil, fmt.Errorf("the manifest is larger than the limit of %d MiB", MaxManifestSize>>20)
	}
	documents, err := readDocuments(bytes.TrimPrefix(data, []byte("\ufeff")))
	if err != nil {
		return nil, fmt.Errorf("the manifest is neither valid YAML nor JSON: %w%s", err, pastingHint(data))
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

// pastingHint names what copying from a web page leaves behind, which the parser's errors do not.
func pastingHint(data []byte) string {
	switch {
	case bytes.Contains(data, []byte("```")):
		return "; remove the Markdown fence"
	case bytes.Contains(data, []byte("\u00a0")):
		return "; replace its no-break spaces with plain ones"
	case bytes.Contains(data, []byte("\n\t")):
		return "; indent with spaces, not tabs"
	}
	return ""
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

// readDocuments tries JSON first. The YAML parser refuses some of it: one object
// after another, as kubectl prints them, surrogate pairs and raw control characters.
func readDocuments(data []byte) ([]*yaml.Node, error) {
	if documents, err := readAll(jsonDecoder(data)); err == nil {
		return documents, nil
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	return readAll(func(document *yaml.Node) error { return decoder.Decode(document) })
}

func jsonDecoder(data []byte) func(*yaml.Node) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	return func(document *yaml.Node) error {
		var object map[string]any
		if err := decoder.Decode(&object); err != nil {
			return err
		}
		return document.Encode(object)
	}
}

func readAll(next func(*yaml.Node) error) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for {
		document := &yaml.Node{}
		if err := next(document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

func inObject(document *yaml.Node, namespace string) ([]Installation, error) {
	var list struct{ Items []yaml.Node }
	if err := document.Decode(&list); err != nil {
		if len(document.Content) == 1 && document.Content[0].Kind == yaml.MappingNode {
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
	var document yaml.Node
	if err := jsonDecoder(data)(&document); err != nil {
		return set, err
	}
	err = document.Decode(&set)
	return set, err
}
