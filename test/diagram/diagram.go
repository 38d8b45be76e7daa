// Package diagram reads the manual's Mermaid state diagrams, so that tests can hold them to the code.
package diagram

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/hack/programs"
)

// Edge is one arrow. Label is what follows its colon, if anything does.
type Edge struct{ From, To, Label string }

var arrow = regexp.MustCompile(`(?m)^ *(\w+) --> (\w+)(?:: *(.*))?$`)

// Edges returns the arrows between named states in the diagram under a heading of docs/architecture.md.
func Edges(t testing.TB, heading string) (edges []Edge) {
	t.Helper()
	root, err := programs.Root()
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile(filepath.Join(root, "docs", "architecture.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "# "+heading+"\n")
	_, section, _ = strings.Cut(section, "stateDiagram-v2\n")
	section, _, _ = strings.Cut(section, "```")
	for _, match := range arrow.FindAllStringSubmatch(section, -1) {
		edges = append(edges, Edge{match[1], match[2], match[3]})
	}
	if len(edges) == 0 {
		t.Fatalf("docs/architecture.md has no state diagram under %q", heading)
	}
	return edges
}

// Unlabelled is Edges for a diagram whose labels are only for people.
func Unlabelled(t testing.TB, heading string) []Edge {
	t.Helper()
	edges := Edges(t, heading)
	for i := range edges {
		edges[i].Label = ""
	}
	return edges
}
