// Package manifest splits a file that a user wrote, in YAML or JSON, into its
// documents. It bounds nothing: each caller has its own limits.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	kjson "sigs.k8s.io/json"
)

// SyntaxError says why a file is neither YAML nor JSON.
type SyntaxError struct {
	// Line counts from 1, and is 0 if not known.
	Line    int
	Message string
}

func (e *SyntaxError) Error() string {
	if e.Line == 0 {
		return e.Message
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Message)
}

// Documents returns the root of each document that is not empty. Any error is a *SyntaxError.
func Documents(data []byte) ([]*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	documents, err := readAll(func() (*yaml.Node, error) {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			return nil, err
		}
		return document.Content[0], nil
	})
	if err == nil {
		return documents, refuseLostNegation(documents, data)
	}
	if documents, notJSON := FromJSON(bytes.TrimPrefix(data, []byte("\ufeff"))); notJSON == nil {
		return documents, nil
	}
	return nil, explain(err, data)
}

const quoteNegation = "YAML takes a ! at the start of a value for a tag; put the value in quotes"

// refuseLostNegation finds a lone "!" before a value. YAML drops it without a trace, which inverts an expression or a selector.
func refuseLostNegation(documents []*yaml.Node, data []byte) error {
	if !bytes.Contains(data, []byte("! ")) {
		return nil
	}
	var lines [][]rune
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		lines = append(lines, []rune(line))
	}
	beginsWithMark := func(node *yaml.Node) bool {
		return node.Line <= len(lines) && node.Column <= len(lines[node.Line-1]) && lines[node.Line-1][node.Column-1] == '!'
	}
	for pending := slices.Clone(documents); len(pending) > 0; {
		node := pending[0]
		pending = append(pending[1:], node.Content...)
		if node.Kind == yaml.ScalarNode && node.Style&yaml.TaggedStyle == 0 && beginsWithMark(node) {
			return &SyntaxError{Line: node.Line, Message: quoteNegation}
		}
	}
	return nil
}

// FromJSON keeps no line numbers. It reads the JSON that is not YAML: one object
// after another, as kubectl prints them, and some escapes.
func FromJSON(data []byte) ([]*yaml.Node, error) {
	decoder := kjson.NewDecoderCaseSensitivePreserveInts(bytes.NewReader(data))
	return readAll(func() (*yaml.Node, error) {
		var object map[string]any
		if err := decoder.Decode(&object); err != nil {
			return nil, err
		}
		root := &yaml.Node{}
		return root, root.Encode(object)
	})
}

func readAll(next func() (*yaml.Node, error)) (documents []*yaml.Node, err error) {
	for {
		switch root, err := next(); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, err
		case root.ShortTag() != "!!null":
			documents = append(documents, root)
		}
	}
}

var yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

// pasteMarks are what editors and web pages leave in a file. They are hard to
// see, and YAML's own error names neither them nor, often, their line.
var pasteMarks = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("(?m)^\ufeff?```"), "remove the Markdown fence (```)"},
	{regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`(?m)(^ *-?|^[^#\n]*:)\x{a0}`), "replace the non-breaking space with a plain one"},
	{regexp.MustCompile(`(?m)^[^#\n"']*: +![^!\n].*(\|\||&&)`), quoteNegation},
}

func explain(err error, data []byte) *SyntaxError {
	for _, mark := range pasteMarks {
		if at := mark.pattern.FindIndex(data); at != nil {
			return &SyntaxError{Line: 1 + bytes.Count(data[:at[0]], []byte("\n")), Message: mark.advice}
		}
	}
	parts := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1]) // Zero if the error names none.
	return &SyntaxError{Line: line, Message: parts[2]}
}
