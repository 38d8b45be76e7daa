// Command cmd runs a pinned program for the Makefile, fetching it first if need be.
//
//	cmd [-C DIR] helm|controller-gen|golangci-lint|goreleaser|crane ARGS...
//	cmd fetch
//
// The second form fetches all that the tests need, where its progress can be seen.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/nodegate/nodegate/hack/programs"
)

// tools has each command's own package, and then those that it looks for on the PATH.
var tools = map[string][]programs.Package{
	"helm":           {programs.Helm3},
	"controller-gen": {programs.ControllerGen},
	"golangci-lint":  {programs.GolangciLint},
	"goreleaser":     {programs.GoReleaser, programs.Syft},
	"crane":          {programs.Crane},
}

func main() {
	dir := flag.String("C", ".", "directory to run the program in")
	flag.Parse()
	if err := run(context.Background(), *dir, flag.Arg(0), flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, dir, name string, argv []string) error {
	if name == "fetch" {
		version, err := programs.KubernetesVersion()
		if err != nil {
			return err
		}
		return programs.Fetch(ctx, os.Stderr,
			programs.KubernetesServer(version), programs.KubernetesClient(version),
			programs.Helm3, programs.Helm4, programs.Prometheus, programs.Promtool, programs.Etcd, programs.Kwok, programs.Alertmanager, programs.VictoriaMetrics)
	}
	packages, known := tools[name]
	if !known {
		return fmt.Errorf("%q is not one of fetch, %s", name, strings.Join(slices.Sorted(maps.Keys(tools)), ", "))
	}
	if err := programs.Fetch(ctx, os.Stderr, packages...); err != nil {
		return err
	}
	for _, p := range packages[1:] {
		if err := os.Setenv("PATH", p.Dir()+string(os.PathListSeparator)+os.Getenv("PATH")); err != nil {
			return err
		}
	}
	path := packages[0].Path(name)
	if err := os.Chdir(dir); err != nil {
		return err
	}
	return syscall.Exec(path, argv, os.Environ())
}
