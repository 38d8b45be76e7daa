// Command reference writes docs/reference from the commands' help, the
// CustomResourceDefinitions and the chart's values. Run it in the checkout's root.
package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/internal/cli"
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

// writeValues shows the file itself: its comments are the reference, and a table would lose their examples.
func writeValues(page io.Writer) error {
	values, err := os.ReadFile("charts/nodegate/values.yaml")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(page, "# Chart values\n\nEvery value, with its default. The chart's schema refuses unknown ones.\n\n```yaml\n%s```\n", values)
	return err
}

// listedCommand matches a line of a help page's list of subcommands.
var listedCommand = regexp.MustCompile(`(?m)^  ([a-z-]+)  +[A-Z]`)

func writeCommands(page io.Writer) error {
	fmt.Fprint(page, "# Command line\n\nThe `--help` of each command. The flags of `nodegate` itself apply to all of them.\n")
	return writeCommand(page, []string{"nodegate"})
}

func writeCommand(page io.Writer, command []string) error {
	var output strings.Builder
	if code := cli.Main(append(slices.Clone(command), "--help"), strings.NewReader(""), &output, &output); code != 0 {
		return fmt.Errorf("%s --help: %s", command, &output)
	}
	help, _, _ := strings.Cut(output.String(), "\nGlobal Flags:")
	fmt.Fprintf(page, "\n## %s\n\n```text\n%s\n```\n", strings.Join(command, " "), strings.TrimSpace(help))
	_, usage, _ := strings.Cut(help, "\nUsage:")
	for _, match := range listedCommand.FindAllStringSubmatch(usage, -1) {
		if name := match[1]; name != "help" && name != "completion" {
			if err := writeCommand(page, append(slices.Clone(command), name)); err != nil {
				return err
			}
		}
	}
	return nil
}
