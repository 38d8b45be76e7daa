package programs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// source puts a package's commands in bin, and may leave anything in scratch.
type source struct {
	name  string
	fetch func(ctx context.Context, scratch, bin string) error
}

func (p Package) source(ctx context.Context) (source, error) {
	_, noMicromamba := exec.LookPath("micromamba")
	switch {
	case p.conda != "" && noMicromamba == nil:
		return source{"from conda-forge", p.fromConda}, nil
	case len(p.goTool.mains) > 0:
		return source{"compiled from source (minutes)", p.compile}, nil
	case p.debian != "" && run(ctx, "", "apt-cache", "show", p.debian) == nil:
		return source{"from Debian", p.fromDebian}, nil
	case len(p.releases) == 0:
		return source{}, fmt.Errorf("%s comes from Debian: run apt-get update, or set NODEGATE_PROGRAMS to a directory that holds %v", p, p.Commands)
	case p.linuxOnly && runtime.GOOS != "linux":
		return source{}, fmt.Errorf("%s is published for Linux only: install micromamba, or set NODEGATE_PROGRAMS to a directory that holds %v", p, p.Commands)
	default:
		return source{"from its release", p.fromReleases}, nil
	}
}

func (p Package) compile(ctx context.Context, _, bin string) error {
	if p.goTool.module == "" {
		return run(ctx, bin, "env", "GOBIN="+bin, "go", "install", p.goTool.mains[0]+"@v"+p.Version)
	}
	root, err := Root()
	if err != nil {
		return err
	}
	module := filepath.Join(root, "hack", "tools", p.goTool.module)
	for i, main := range p.goTool.mains {
		// Static, because the lab's images have no C library. The flags are the Makefile's, so that shared packages compile once.
		err := run(ctx, module, "env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-buildvcs=false",
			"-ldflags=-s -w "+p.goTool.ldflags, "-o", filepath.Join(bin, p.Commands[i]), main)
		if err != nil {
			return err
		}
	}
	return nil
}

func (p Package) fromConda(ctx context.Context, scratch, bin string) error {
	prefix := filepath.Join(scratch, "prefix")
	err := run(ctx, scratch, "micromamba", "create", "--yes", "--quiet", "--no-deps", "--prefix", prefix, "--channel", "conda-forge", p.conda+"=="+p.Version)
	if err != nil {
		return err
	}
	return p.moveCommands(filepath.Join(prefix, "bin"), bin)
}

func (p Package) moveCommands(from, bin string) error {
	for _, command := range p.Commands {
		if err := os.Rename(filepath.Join(from, command), filepath.Join(bin, command)); err != nil {
			return err
		}
	}
	return nil
}

// fromDebian unpacks the package, since installing it would need root and start a service.
func (p Package) fromDebian(ctx context.Context, scratch, bin string) error {
	if err := run(ctx, scratch, "sh", "-ec", `apt-get download "$0"; dpkg-deb --extract ./*.deb root`, p.debian); err != nil {
		return err
	}
	return p.moveCommands(filepath.Join(scratch, "root", "usr", "bin"), bin)
}

func run(ctx context.Context, dir, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// Root is the checkout that holds the working directory or, failing that, the
// running program: bin/cluster is put on the PATH and run from anywhere.
func Root() (string, error) {
	for _, locate := range []func() (string, error){os.Getwd, os.Executable} {
		dir, err := locate()
		for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if _, err := os.Stat(filepath.Join(dir, "hack", "tools", "go.mod")); err == nil {
				return dir, nil
			}
		}
	}
	return "", errors.New("the working directory is not in a checkout of nodegate")
}
