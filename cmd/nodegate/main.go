// Command nodegate gates node maintenance, drains nodes and drives upgrades.
// Installed as kubectl-nodegate it is also a kubectl plugin.
package main

import (
	"os"

	_ "golang.org/x/crypto/x509roots/fallback" // The image has no CA bundle. A system's own roots take precedence.

	"github.com/nodegate/nodegate/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args, os.Stdin, os.Stdout, os.Stderr))
}
