package gates

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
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

// Parse reads a policy from YAML or JSON: bare, or in a ConfigMap under
// PolicyKey, alone or among other manifests. Any error is of type Problems.
func Parse(data []byte) (*Policy, error) {
	root, firstLine, err := findPolicy(data)
	if err != nil {
		return nil, err
	}
	if kind := valueAt(root, "kind"); kind != nil && kind.Value != PolicyKind && valueAt(root, "gates") == nil {
		// Listing every field of some other manifest would help nobody.
		return nil, Problems{{Path: "kind", Line: firstLine + kind.Line, Message: wrongKind(kind.Value)}}
	}
	report, policy := newReport(firstLine), &Policy{}
	field{report: report}.read(root, policy)
	if gates := valueAt(root, "gates"); gates != nil && isNull(gates) {
		policy.Gates = nil // A file that was cut short must not read as one that holds nothing.
	}
	policy.validate(field{report: report, muted: report.unreadable[""]})
	if err := report.err(); err != nil {
		return nil, err
	}
	policy.APIVersion, policy.Kind = APIVersion, PolicyKind
	if policy.Action == "" {
		policy.Action = Enforce
	}
	for i := range policy.Gates {
		policy.Gates[i].spec = policy.Gates[i].fingerprint()
	}
	return policy, nil
}

func fileProblem(line int, format string, args ...any) error {
	return Problems{{Line: line, Message: clip(fmt.Sprintf(format, args...), maxEvidence)}}
}

// findPolicy returns the policy's YAML, and how many lines precede its text if
// it was inside a ConfigMap.
func findPolicy(data []byte) (root *yaml.Node, firstLine int, err error) {
	root, err = policyDocument(data, 0)
	if err != nil || textAt(root, "kind") != "ConfigMap" {
		return root, 0, err
	}
	text := valueAt(valueAt(root, "data"), PolicyKey)
	if text == nil {
		return nil, 0, fileProblem(root.Line, "the ConfigMap has no key %s in its data", PolicyKey)
	}
	if text.Kind != yaml.ScalarNode {
		return nil, 0, fileProblem(text.Line, "a ConfigMap holds only text; write %s: | before the policy", PolicyKey)
	}
	if text.Style == yaml.LiteralStyle {
		firstLine = text.Line
	}
	root, err = policyDocument([]byte(text.Value), firstLine)
	return root, firstLine, err
}

func policyDocument(data []byte, firstLine int) (*yaml.Node, error) {
	documents, err := readDocuments(data, firstLine)
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, fileProblem(0, "the policy is empty")
	}
	if len(documents) > 1 {
		documents = slices.DeleteFunc(documents, isOtherManifest)
	}
	switch len(documents) {
	case 0:
		return nil, fileProblem(0, "no document is a %s, or a ConfigMap with the key %s", PolicyKind, PolicyKey)
	case 1:
		return documents[0], nil
	}
	return nil, fileProblem(firstLine+documents[1].Line, "a second policy begins here; give only one")
}

func isOtherManifest(document *yaml.Node) bool {
	if kind := textAt(document, "kind"); kind != "ConfigMap" {
		return kind != "" && kind != PolicyKind
	}
	return valueAt(valueAt(document, "data"), PolicyKey) == nil
}

func readDocuments(data []byte, firstLine int) ([]*yaml.Node, error) {
	if len(data) > MaxPolicySize {
		return nil, fileProblem(0, "the file is larger than the limit of %d KiB", MaxPolicySize>>10)
	}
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
