package gates

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// MaxPolicySize is the most bytes that Parse accepts.
const MaxPolicySize = 256 << 10

const (
	maxDepth = 32
	// maxValues bounds what aliases may expand to, as maxText does in bytes.
	maxValues = 50_000
	maxText   = 4 * MaxPolicySize
)

// readDocuments turns text into YAML trees of bounded size, leaving out empty documents.
func readDocuments(data []byte, firstLine int) ([]*yaml.Node, error) {
	if len(data) > MaxPolicySize {
		return nil, fileProblem(0, "the file is larger than the limit of %d KiB", MaxPolicySize>>10)
	}
	data = joinSurrogates(data)
	var documents []*yaml.Node
	var size expansion
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, syntaxProblem(err, data, firstLine)
		}
		if err := size.add(&document, 0); err != nil {
			return nil, err
		}
		if len(document.Content) > 0 && !isNull(document.Content[0]) {
			documents = append(documents, resolve(document.Content[0]))
		}
	}
}

// jsonEscape also matches an escaped backslash, so that what follows one is left alone.
var jsonEscape = regexp.MustCompile(`(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}`)

// joinSurrogates rewrites the one thing in JSON that YAML cannot read: a
// character such as an emoji, escaped in two halves.
func joinSurrogates(data []byte) []byte {
	if !json.Valid(data) {
		return data
	}
	return jsonEscape.ReplaceAllFunc(data, func(escape []byte) []byte {
		var character string
		_ = json.Unmarshal([]byte(`"`+string(escape)+`"`), &character) // It is part of valid JSON.
		return fmt.Appendf(nil, `\U%08x`, []rune(character)[0])
	})
}

var syntaxError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

// pasteMarks are what editors and web pages leave in a file. They are hard to
// see, and YAML's own error names neither them nor, often, their line.
var pasteMarks = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("(?m)^\ufeff?```"), "remove the Markdown fence (```)"},
	{regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`(?m)(^ *-?|^[^#\n]*:)\x{a0}`), "replace the non-breaking space with a plain one"},
}

func syntaxProblem(err error, data []byte, firstLine int) error {
	for _, mark := range pasteMarks {
		if at := mark.pattern.FindIndex(data); at != nil {
			return fileProblem(firstLine+1+bytes.Count(data[:at[0]], []byte("\n")), "not valid YAML: %s", mark.advice)
		}
	}
	parts := syntaxError.FindStringSubmatch(err.Error())
	line, err := strconv.Atoi(parts[1])
	if err == nil {
		line += firstLine
	}
	return fileProblem(line, "not valid YAML: %s", parts[2])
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
		return fileProblem(0, "the file is nested deeper than the limit of %d levels", maxDepth)
	case e.values > maxValues || e.text > maxText:
		return fileProblem(0, "with its aliases written out, the file is over the limit of %d values or %d KiB", maxValues, maxText>>10)
	}
	for _, child := range node.Content {
		if err := e.add(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}
