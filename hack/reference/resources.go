package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

type schema = apiextensionsv1.JSONSchemaProps

func writeResources(page io.Writer) error {
	files, err := filepath.Glob("charts/nodegate/files/crds/*.yaml")
	if err != nil {
		return err
	}
	fmt.Fprint(page, "# Resources\n\nThe fields of each kind, as `kubectl explain` gives them.\n")
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(content, &crd); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		writeResource(page, crd.Spec)
	}
	return nil
}

func writeResource(page io.Writer, crd apiextensionsv1.CustomResourceDefinitionSpec) {
	version := crd.Versions[0]
	root := version.Schema.OpenAPIV3Schema
	fmt.Fprintf(page, "\n## %s\n\n`%s/%s`, scope %s. %s\n", crd.Names.Kind, crd.Group, version.Name, crd.Scope, prose(root.Description))
	for _, part := range []string{"spec", "status"} {
		if fields, found := root.Properties[part]; found {
			fmt.Fprintf(page, "\n### %s %s\n\n", crd.Names.Kind, part)
			writeHeader(page, "Field", "Type", "Meaning")
			writeFields(page, "", &fields)
		}
	}
}

func writeFields(page io.Writer, prefix string, object *schema) {
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		field := object.Properties[name]
		kind := typeOf(&field)
		if slices.Contains(object.Required, name) {
			kind += ", required"
		}
		if field.Default != nil {
			kind += fmt.Sprintf(", default `%s`", field.Default.Raw)
		}
		writeRow(page, "`"+prefix+name+"`", kind, prose(field.Description))
		switch {
		case isStandard(&field):
		case field.Items != nil:
			writeFields(page, prefix+name+"[].", field.Items.Schema)
		default:
			writeFields(page, prefix+name+".", &field)
		}
	}
}

// isStandard recognises label selectors and conditions, whose fields Kubernetes documents.
func isStandard(field *schema) bool {
	if field.Items != nil {
		field = field.Items.Schema
	}
	_, selector := field.Properties["matchExpressions"]
	_, condition := field.Properties["lastTransitionTime"]
	return selector || condition
}

func typeOf(field *schema) string {
	switch {
	case field.Items != nil:
		return "list of " + typeOf(field.Items.Schema)
	case len(field.Enum) > 0:
		values := make([]string, len(field.Enum))
		for i, value := range field.Enum {
			values[i] = "`" + strings.Trim(string(value.Raw), `"`) + "`"
		}
		return strings.Join(values, " / ")
	case field.XIntOrString:
		return "integer or string"
	case field.Format == "date-time":
		return "time"
	default:
		return field.Type
	}
}
