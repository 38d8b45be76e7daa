package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/sys/unix"

	"github.com/nodegate/nodegate/drain"
)

// openTerminal returns a pseudo-terminal, and what has been sent to its screen.
func openTerminal(t *testing.T, columns uint16) (*os.File, *gbytes.Buffer) {
	t.Helper()
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	g := NewWithT(t)
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { screen.Close() })
	fd := int(screen.Fd())
	g.Expect(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)).To(Succeed())
	g.Expect(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns})).To(Succeed())
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	g.Expect(err).NotTo(HaveOccurred())
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { terminal.Close() })
	return terminal, gbytes.BufferReader(screen)
}

func TestColourNeedsATerminalThatWantsIt(t *testing.T) {
	g := NewWithT(t)
	terminal, _ := openTerminal(t, 80)
	file, err := os.Create(t.TempDir() + "/log")
	g.Expect(err).NotTo(HaveOccurred())
	defer file.Close()
	g.Expect(paint(terminal, red, "closed")).To(Equal("\x1b[31mclosed\x1b[0m"))
	g.Expect(paint(file, red, "closed")).To(Equal("closed"))
	for name, value := range map[string]string{"NO_COLOR": "1", "TERM": "dumb"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			NewWithT(t).Expect(paint(terminal, red, "closed")).To(Equal("closed"))
		})
	}
}

func TestAFooterTicksBelowTheLinesAndNeverWraps(t *testing.T) {
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(time.Minute)
	terminal, screen := openTerminal(t, 30)
	const erase, footer = `\r\x1b\[K`, `\[1h\w+\] Upgrading �\[2J[ a-z]{0,6}`
	live := &liveWriter{out: terminal}

	live.setFooter(time.Now().Add(-time.Hour), "Upgrading \x1b[2J and a text that is too long")
	g.Eventually(screen).Should(gbytes.Say(erase + footer + erase + footer))
	fmt.Fprintln(live, "news")
	g.Eventually(screen).Should(gbytes.Say(erase + `news\r\n` + erase + footer))
	live.removeFooter()
	fmt.Fprintln(live, "the end")
	g.Eventually(screen.Contents).Should(HaveSuffix("\r\x1b[Kthe end\r\n"))
}

func TestADrainCountsOnlyOnATerminalAndRepeatsNoLine(t *testing.T) {
	g := NewWithT(t)
	terminal, screen := openTerminal(t, 80)
	var log strings.Builder
	for _, progress := range []*drainProgress{newDrainProgress(terminal), newDrainProgress(&log)} {
		for _, why := range []string{"one", "two", "one"} {
			progress.update(drain.Result{Node: "n", Pods: []drain.Verdict{{Namespace: "db", Name: "pg", State: drain.Waiting, Message: why}}})
		}
		progress.finish(drain.Result{})
	}
	g.Eventually(screen, time.Minute).Should(gbytes.Say(`\x1b\[33mwaiting .*db/pg: one\r\n.*\] 0 gone, 0 terminating, 1 waiting`))
	g.Expect(log.String()).To(Equal("node/n: 1 to move, 0 to stay\nwaiting     db/pg: one\nwaiting     db/pg: two\n"))
}
