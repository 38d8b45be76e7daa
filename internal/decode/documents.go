package decode

import (
	"errors"
	"io"
	"os"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/nodegate/nodegate/internal/manifest"
)

const (
	maxDepth = 32
	// These bound what aliases may expand to, for each 256 KiB of a file's limit.
	maxValues = 50_000
	maxText   = 1 << 20
)

// ReadFile stops one byte past the limit, which is enough for a parser to refuse the file.
func ReadFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit+1))
}

// Documents turns text of at most maxSize bytes into YAML trees of bounded size. The text begins after firstLine lines of its file.
func Documents(data []byte, firstLine, maxSize int) ([]*yaml.Node, error) {
	if len(data) > maxSize {
		return nil, FileProblem(0, "the file is larger than the limit of %d KiB", maxSize>>10)
	}
	documents, err := manifest.Documents(data)
	if syntax, failed := errors.AsType[*manifest.SyntaxError](err); failed {
		if syntax.Line > 0 {
			syntax.Line += firstLine
		}
		return nil, FileProblem(syntax.Line, "not valid YAML: %s", syntax.Message)
	}
	size := expansion{scale: maxSize / (256 << 10)}
	for i, document := range documents {
		if err := size.add(document, 1); err != nil {
			return nil, err
		}
		documents[i] = resolve(document)
	}
	return documents, nil
}

// expansion measures a document as if its aliases were written out. All that
// reads the document afterwards can follow aliases without fear.
type expansion struct{ values, text, scale int }

func (e *expansion) add(node *yaml.Node, depth int) error {
	node = resolve(node)
	e.values++
	e.text += len(node.Value)
	switch {
	case depth > maxDepth:
		return FileProblem(0, "the file is nested deeper than the limit of %d levels", maxDepth)
	case e.values > e.scale*maxValues || e.text > e.scale*maxText:
		return FileProblem(0, "with its aliases written out, the file is over the limit of %d values or %d KiB", e.scale*maxValues, e.scale*maxText>>10)
	}
	for _, child := range node.Content {
		if err := e.add(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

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
