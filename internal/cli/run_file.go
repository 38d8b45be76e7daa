package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/manifest"
)

const maxRunFileBytes = 1 << 20

// readRunFile reads a ClusterUpgrade manifest, or a bare spec, from a file or from "-".
func (a *app) readRunFile(path string) (*v1alpha1.ClusterUpgrade, error) {
	data, err := a.readFileUpTo(path, maxRunFileBytes)
	if err != nil {
		return nil, err
	}
	run, err := parseRun(data)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", inputName(path), err)
	}
	return run, nil
}

func parseRun(data []byte) (*v1alpha1.ClusterUpgrade, error) {
	if len(data) > maxRunFileBytes {
		return nil, errors.New("it is larger than 1 MiB")
	}
	document, err := onlyDocumentAsJSON(data)
	if err != nil {
		return nil, err
	}
	var head struct {
		metav1.TypeMeta
		Spec *struct{} `json:"spec"`
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(document, &head); err != nil {
		return nil, errors.New("it is neither a ClusterUpgrade nor the spec of one")
	}
	var run v1alpha1.ClusterUpgrade
	switch {
	case head.Kind != "" && head.Kind != "ClusterUpgrade":
		return nil, fmt.Errorf("its kind is %q, not ClusterUpgrade", head.Kind)
	case head.APIVersion != "" && head.APIVersion != v1alpha1.GroupVersion.String():
		return nil, fmt.Errorf("its apiVersion is %q, not %s", head.APIVersion, v1alpha1.GroupVersion)
	case head.Kind == "" && head.Spec == nil:
		err = unmarshalKnownFields(document, &run.Spec)
	default:
		err = unmarshalKnownFields(document, &run)
	}
	// What kubectl get adds belongs to the old object.
	return &v1alpha1.ClusterUpgrade{
		ObjectMeta: metav1.ObjectMeta{Name: run.Name, Labels: run.Labels, Annotations: run.Annotations},
		Spec:       run.Spec,
	}, err
}

func unmarshalKnownFields(document []byte, into any) error {
	unknown, err := kjson.UnmarshalStrict(document, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// The path names embedded Go types, which the file does not.
		return fmt.Errorf("%s must be %s", strings.ReplaceAll(wrong.Field, "RunSettings.", ""), yamlShape(wrong.Type))
	}
	return errors.Join(append(unknown, err)...)
}

// yamlShape says what to write for a field of a Go type.
func yamlShape(t reflect.Type) string {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[v1alpha1.Duration]():
		return "a duration with its unit, such as 30m"
	case t == reflect.TypeFor[v1alpha1.Version]():
		return "an exact version, such as v1.34.3"
	case kind == reflect.String:
		return "text; put a number, true or false in quotes"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Slice:
		return "a list, such as [a, b]"
	case kind == reflect.Struct || kind == reflect.Map:
		return "a map, such as {key: value}"
	}
	return "a whole number"
}

// onlyDocumentAsJSON refuses a second YAML document, which would otherwise be ignored in silence.
func onlyDocumentAsJSON(data []byte) ([]byte, error) {
	documents, err := manifest.Documents(data)
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 {
		return nil, fmt.Errorf("it holds %d YAML documents, and must hold one", len(documents))
	}
	var document any
	if err := documents[0].Decode(&document); err != nil {
		return nil, err
	}
	only, err := yamlv3.Marshal(document)
	if err != nil {
		return nil, err
	}
	return yaml.YAMLToJSONStrict(only)
}
