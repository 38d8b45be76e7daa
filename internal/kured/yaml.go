package kured

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// WriteYAML writes a policy or a schedule for a person to keep and edit: its
// fields stay in their documented order.
func WriteYAML(out io.Writer, document any) error {
	data, err := json.Marshal(document)
	if err != nil {
		return err
	}
	var root yaml.Node
	if err := yaml.Unmarshal(data, &root); err != nil {
		return err
	}
	restyle(&root)
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(&root), encoder.Close())
}

// misreadable is text that YAML 1.1 readers take for a number or a boolean.
var misreadable = regexp.MustCompile(`(?i)^([\d:]+|y|n|yes|no|on|off)$`)

// restyle turns JSON's braces and quotes into YAML's usual look.
func restyle(node *yaml.Node) {
	if node.Kind != yaml.ScalarNode || !misreadable.MatchString(node.Value) {
		node.Style = 0
	}
	if node.Kind == yaml.SequenceNode && len(node.Content) > 0 && node.Content[0].Kind == yaml.ScalarNode {
		node.Style = yaml.FlowStyle
	}
	for _, child := range node.Content {
		restyle(child)
	}
}
