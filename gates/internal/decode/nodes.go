package decode

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// IsNull is true of a field that was left without a value.
func IsNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

// entry is one key of a mapping, with aliases resolved.
type entry struct{ key, value *yaml.Node }

// entriesOf lists a mapping's own entries, then those that << merges in and it
// does not replace.
func entriesOf(mapping *yaml.Node) []entry {
	var entries, merged []entry
	taken := map[string]bool{}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		e := entry{resolve(mapping.Content[i]), resolve(mapping.Content[i+1])}
		if inherited, ok := mergedEntries(e); ok {
			merged = append(merged, inherited...)
			continue
		}
		entries, taken[e.key.Value] = append(entries, e), true
	}
	for _, e := range merged {
		if !taken[e.key.Value] {
			entries, taken[e.key.Value] = append(entries, e), true
		}
	}
	return entries
}

func mergedEntries(e entry) (entries []entry, ok bool) {
	if e.key.ShortTag() != "!!merge" {
		return nil, false
	}
	sources := []*yaml.Node{e.value}
	if e.value.Kind == yaml.SequenceNode {
		sources = e.value.Content
	}
	for _, source := range sources {
		if source = resolve(source); source.Kind != yaml.MappingNode {
			return nil, false
		}
		entries = append(entries, entriesOf(source)...)
	}
	return entries, true
}

// ValueAt returns nil unless node is a mapping with that key.
func ValueAt(node *yaml.Node, key string) *yaml.Node {
	if node == nil || node.Kind != yaml.MappingNode {
		return nil
	}
	for _, e := range entriesOf(node) {
		if e.key.Value == key {
			return e.value
		}
	}
	return nil
}

// TextAt is empty unless node is a mapping with text under that key.
func TextAt(node *yaml.Node, key string) string {
	if value := ValueAt(node, key); value != nil {
		return value.Value
	}
	return ""
}

func describeNode(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "fields"
	case yaml.SequenceNode:
		return "a list"
	default:
		return "text"
	}
}

// IsFlat reports whether a mapping holds nothing but single values.
func IsFlat(mapping *yaml.Node) bool {
	return !slices.ContainsFunc(entriesOf(mapping), func(e entry) bool { return e.value.Kind != yaml.ScalarNode })
}
