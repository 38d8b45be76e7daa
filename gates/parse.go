package gates

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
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
