// Command nodegate gates node maintenance, drains nodes and drives upgrades.
// Installed as kubectl-nodegate it is also a kubectl plugin.
package main

import (
	"os"

	"github.com/nodegate/nodegate/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args, os.Stdin, os.Stdout, os.Stderr))
}
