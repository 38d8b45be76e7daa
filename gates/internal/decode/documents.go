package decode

import (
	"errors"

	"go.yaml.in/yaml/v3"

	"github.com/nodegate/nodegate/internal/manifest"
)

// MaxSize is the most bytes that Documents accepts.
const MaxSize = 256 << 10

const (
	maxDepth = 32
	// maxValues bounds what aliases may expand to, as maxText does in bytes.
	maxValues = 50_000
	maxText   = 4 * MaxSize
)

// Documents turns text into YAML trees of bounded size. The text begins after firstLine lines of its file.
func Documents(data []byte, firstLine int) ([]*yaml.Node, error) {
	if len(data) > MaxSize {
		return nil, FileProblem(0, "the file is larger than the limit of %d KiB", MaxSize>>10)
	}
	documents, err := manifest.Documents(data)
	if syntax, failed := errors.AsType[*manifest.SyntaxError](err); failed {
		if syntax.Line > 0 {
			syntax.Line += firstLine
		}
		return nil, FileProblem(syntax.Line, "not valid YAML: %s", syntax.Message)
	}
	var size expansion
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
type expansion struct{ values, text int }

func (e *expansion) add(node *yaml.Node, depth int) error {
	node = resolve(node)
	e.values++
	e.text += len(node.Value)
	switch {
	case depth > maxDepth:
		return FileProblem(0, "the file is nested deeper than the limit of %d levels", maxDepth)
	case e.values > maxValues || e.text > maxText:
		return FileProblem(0, "with its aliases written out, the file is over the limit of %d values or %d KiB", maxValues, maxText>>10)
	}
	for _, child := range node.Content {
		if err := e.add(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}
