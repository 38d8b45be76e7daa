package docs_test

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/test/cluster"
)

var (
	shellBlock = regexp.MustCompile("(?ms)^```(sh|console)\n(.*?)^```$")
	// changesNothing matches the commands that can be repeated until the server has caught up.
	changesNothing = regexp.MustCompile(`^nodegate (check|doctor|history|status)\b|--dry-run`)
	// varies matches a time, and a duration such as 2m or 1m30s.
	varies = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]+Z|\b(\d+[dhms])+\b`)
)

// command is one line that a page has its reader type, and the output that it shows.
type command struct{ line, output string }

func commandsIn(page string) (commands []command) {
	for _, block := range shellBlock.FindAllStringSubmatch(page, -1) {
		for line := range strings.Lines(block[2]) {
			if typed, prompted := strings.CutPrefix(line, "$ "); prompted || block[1] == "sh" {
				commands = append(commands, command{line: strings.TrimSpace(typed)})
			} else {
				commands[len(commands)-1].output += line
			}
		}
	}
	return commands
}

// comparableText evens out spacing, line breaks, times and durations.
func comparableText(output string) string {
	return varies.ReplaceAllString(strings.Join(strings.Fields(output), " "), "TIME")
}

// pattern matches the whole output that the page shows, where "..." stands for any text. If it shows none, any will do.
func (c command) pattern() string {
	if c.output == "" {
		return ".*"
	}
	parts := strings.Split(comparableText(c.output), "...")
	for i, part := range parts {
		parts[i] = regexp.QuoteMeta(strings.TrimSpace(part))
	}
	return "^" + strings.Join(parts, ".*") + "$"
}

// followTheFirstHour types every command of the page. Each must exit 0 and print what the page shows.
func followTheFirstHour(t *testing.T, c *cluster.Cluster) {
	g, shell := NewWithT(t), newShell(t, c)
	commands := commandsIn(manual(t)["docs/first-hour.md"])
	g.Expect(commands).NotTo(BeEmpty())
	for _, command := range commands {
		began := time.Now()
		try := func(g Gomega) {
			result := shell(command.line)
			g.Expect(result.Err()).To(Succeed(), command.line)
			g.Expect(comparableText(result.Stdout)).To(MatchRegexp(command.pattern()), "$ %s\n%s", command.line, result.Stdout)
		}
		if changesNothing.MatchString(command.line) {
			g.Eventually(try, 2*time.Minute, 200*time.Millisecond).Should(Succeed())
		} else {
			try(g)
		}
		t.Logf("%.1fs: %s", time.Since(began).Seconds(), command.line)
		if strings.HasPrefix(command.line, "helm install ") {
			startServer(t, c)
		}
	}
}

// startServer gives the release its process, since no container runs on this cluster.
func startServer(t *testing.T, c *cluster.Cluster) {
	g := NewWithT(t)
	release, err := c.Install(t.Context(), cluster.InstallOptions{})
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(release.Logs())
		}
		g.Expect(release.Uninstall(context.WithoutCancel(t.Context()))).To(Succeed())
	})
}

// newShell runs lines in the checkout with the cluster's programs. As on a terminal, both streams are one.
func newShell(t *testing.T, c *cluster.Cluster) func(line string) cluster.Result {
	g, bin := NewWithT(t), t.TempDir()
	for _, program := range []string{"helm", "kubectl", "nodegate"} {
		path, err := c.Path(t.Context(), program)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(os.Symlink(path, filepath.Join(bin, program))).To(Succeed())
	}
	return func(line string) cluster.Result {
		cmd := c.Command(t.Context(), "sh", "-c", "exec 2>&1\n"+line)
		cmd.Dir, cmd.Env = c.Root, append(cmd.Env, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
		return cluster.Run(cmd)
	}
}

func TestCommandsAreReadWithTheirOutput(t *testing.T) {
	g := NewWithT(t)
	commands := commandsIn("```sh\na\nb\n```\nText\n```console\n$ c\nsince  2m,\n... closed\n$ d\n```\n```yaml\ne: 1\n```\n")
	g.Expect(commands).To(Equal([]command{{"a", ""}, {"b", ""}, {"c", "since  2m,\n... closed\n"}, {"d", ""}}))
	g.Expect(comparableText("since 1m30s, the gate is closed\n")).To(MatchRegexp(commands[2].pattern()))
	for _, wrong := range []string{"since 2m, the gate is open", "since 2m, it is closed no more", "error: since 2m, it is closed"} {
		g.Expect(comparableText(wrong)).NotTo(MatchRegexp(commands[2].pattern()))
	}
}
