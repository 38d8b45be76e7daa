package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/internal/cli"
)

// listedCommand matches a line of a help page's list of subcommands.
var listedCommand = regexp.MustCompile(`(?m)^  ([a-z-]+)  +[A-Z]`)

func writeCommands(page io.Writer) error {
	// Help shows the default of --cache-dir, which must not depend on who runs this.
	if err := os.Setenv("KUBECACHEDIR", "~/.kube/cache"); err != nil {
		return err
	}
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
