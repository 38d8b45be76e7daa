// Package docs_test checks the manual against the product.
package docs_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

const root = "../.."

var (
	// yamlBlock matches a fenced block, or a here-document that a shell example feeds to kubectl.
	yamlBlock = regexp.MustCompile("(?ms)^( *)(?:```ya?ml|[^\n]*kubectl [^\n]*-f ?- *<<'EOF')\n(.*?)^ *(?:```|EOF)$")
	separator = regexp.MustCompile(`(?m)^---\n`)
)

// example is one YAML document, and where it stands.
type example struct{ place, text string }

// manual maps each page and example file to its text.
func manual(t *testing.T) map[string]string {
	g, files := NewWithT(t), map[string]string{}
	var names []string
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md", "examples/*.yaml"} {
		found, err := fs.Glob(os.DirFS(root), pattern)
		g.Expect(found, err).NotTo(BeEmpty(), pattern)
		names = append(names, found...)
	}
	for _, name := range names {
		content, err := os.ReadFile(filepath.Join(root, name))
		g.Expect(err).NotTo(HaveOccurred())
		files[name] = string(content)
	}
	return files
}

func examplesIn(name, text string) []example {
	if filepath.Ext(name) == ".yaml" {
		return split(name, text)
	}
	var examples []example
	for _, at := range yamlBlock.FindAllStringSubmatchIndex(text, -1) {
		indent, block := text[at[2]:at[3]], text[at[4]:at[5]]
		block = strings.ReplaceAll("\n"+block, "\n"+indent, "\n")[1:]
		examples = append(examples, split(fmt.Sprintf("%s:%d", name, 1+strings.Count(text[:at[0]], "\n")), block)...)
	}
	return examples
}

func split(place, documents string) []example {
	var examples []example
	for _, text := range separator.Split(documents, -1) {
		if strings.TrimSpace(text) != "" {
			examples = append(examples, example{place, text})
		}
	}
	return examples
}

func TestExamplesAreFoundWhereverTheyStand(t *testing.T) {
	page := "# Title\n```yaml\na: 1\n---\nb: 2\n```\n1. Then:\n   ```yaml\n   c:\n     d: 3\n   ```\n```sh\nkubectl apply -f - <<'EOF'\ne: 4\nEOF\n```\n"
	NewWithT(t).Expect(examplesIn("page.md", page)).To(Equal([]example{
		{"page.md:2", "a: 1\n"}, {"page.md:2", "b: 2\n"}, {"page.md:8", "c:\n  d: 3\n"}, {"page.md:13", "e: 4\n"},
	}))
}
