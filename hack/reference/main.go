// Command reference writes docs/reference from the commands' help, the
// CustomResourceDefinitions and the chart's values. Run it in the checkout's root.
package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	for file, write := range map[string]func(io.Writer) error{"cli.md": writeCommands, "api.md": writeResources, "values.md": writeValues} {
		if err := writePage(filepath.Join("docs", "reference", file), write); err != nil {
			fmt.Fprintf(os.Stderr, "error: writing %s: %v\n", file, err)
			os.Exit(1)
		}
	}
}

func writePage(path string, write func(io.Writer) error) error {
	page := bytes.NewBufferString("<!-- Written by `make generate`; do not edit. -->\n")
	if err := write(page); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, page.Bytes(), 0o644)
}

// writeRow writes a row of a Markdown table, whose cells can hold no newline or bar.
func writeRow(page io.Writer, cells ...string) {
	for _, cell := range cells {
		fmt.Fprintf(page, "| %s ", strings.ReplaceAll(strings.Join(strings.Fields(cell), " "), "|", `\|`))
	}
	fmt.Fprintln(page, "|")
}

func writeHeader(page io.Writer, cells ...string) {
	writeRow(page, cells...)
	fmt.Fprintln(page, strings.Repeat("| --- ", len(cells))+"|")
}

// prose keeps a placeholder such as <name> from being read as HTML.
func prose(text string) string { return strings.ReplaceAll(text, "<", "&lt;") }
