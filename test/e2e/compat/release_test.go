package compat_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/test/cluster"
)

// release is a commit that users have installed.
type release struct {
	version, commit string
	// removed are its commands, flags and chart values that have gone, written as
	// "nodegate drain --force" or "webhook.timeoutSeconds". Each needs a step in CHANGELOG.md.
	removed []string

	source, binary string
}

// extract takes the source from the checkout's history.
func (r *release) extract(ctx context.Context) {
	r.source = GinkgoT().TempDir()
	r.binary = r.path("bin/nodegate")
	archive := r.path("source.tar")
	Expect(cluster.Run(exec.CommandContext(ctx, "git", "-C", checkout, "archive", "--output", archive, r.commit)).Err()).To(Succeed(),
		"release %s is built from commit %s, which must be in this clone; if it is shallow, run git fetch --unshallow", r.version, r.commit)
	succeed(cluster.Run(exec.CommandContext(ctx, "tar", "-xf", archive, "-C", r.source)))
}

func (r *release) build(ctx context.Context) cluster.Result {
	return goIn(ctx, r.source, "build", "-ldflags=-s -w", "-o", r.binary, "./cmd/nodegate")
}

func (r *release) path(name string) string { return filepath.Join(r.source, name) }

// goIn uses the Makefile's flags, also under the race detector, so that the dependencies are already compiled.
func goIn(ctx context.Context, dir string, args ...string) cluster.Result {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOFLAGS=-trimpath", "GOWORK=off")
	return cluster.Run(cmd)
}

// codeBlocks are a page's fenced blocks in that language.
func codeBlocks(page, language string) []string {
	var blocks []string
	for _, match := range regexp.MustCompile("(?ms)^( *)```"+language+"\n(.*?)^ *```$").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, strings.ReplaceAll("\n"+match[2], "\n"+match[1], "\n")[1:])
	}
	return blocks
}

// captures is the first group of each match.
func captures(pattern, text string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}
