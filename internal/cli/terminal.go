package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

const eraseLine = "\r\x1b[K"

// terminalWidth is zero unless out is a terminal that understands escape sequences.
func terminalWidth(out io.Writer) int {
	if live, ok := out.(*liveWriter); ok {
		out = live.out
	}
	file, ok := out.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return 0
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err == nil && width == 0 {
		return 80 // Nobody has told this terminal its size.
	}
	return max(width, 0)
}

func isTerminal(out io.Writer) bool { return terminalWidth(out) > 0 }

type colour string

const (
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
)

// paint colours text if out is a terminal whose user has not opted out.
func paint(out io.Writer, c colour, text string) string {
	if !isTerminal(out) || os.Getenv("NO_COLOR") != "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// liveWriter passes whole lines on. On a terminal it keeps a footer below them, with a running clock.
type liveWriter struct {
	out io.Writer

	mu     sync.Mutex
	footer string
	since  time.Time
	tick   *time.Timer
}

func (w *liveWriter) Write(lines []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.footer != "" {
		fmt.Fprint(w.out, eraseLine)
	}
	defer w.draw()
	return w.out.Write(lines)
}

// setFooter shows text after the time that has passed since a moment.
func (w *liveWriter) setFooter(since time.Time, text string) {
	if !isTerminal(w.out) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.footer, w.since = printable(text), since
	if w.tick == nil {
		w.tick = time.AfterFunc(time.Second, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.draw()
		})
	}
	w.draw()
}

func (w *liveWriter) removeFooter() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.footer != "" {
		w.footer = ""
		fmt.Fprint(w.out, eraseLine)
	}
}

func (w *liveWriter) draw() {
	if w.footer == "" {
		return
	}
	line := []rune(fmt.Sprintf("[%s] %s", max(time.Since(w.since), 0).Round(time.Second), w.footer))
	// A line that wraps could not be erased.
	fmt.Fprint(w.out, eraseLine, string(line[:min(len(line), max(terminalWidth(w.out)-1, 0))]))
	w.tick.Reset(time.Second)
}

// warningPrinter shows each of the API server's warnings once, as kubectl does.
// Under a policy that only warns, they are how the gates answer a cordon.
type warningPrinter struct {
	out  io.Writer
	said sync.Map
}

func (p *warningPrinter) HandleWarningHeader(_ int, _, text string) {
	if _, said := p.said.LoadOrStore(text, true); said {
		return
	}
	line := paint(p.out, yellow, "Warning:") + " " + printable(text)
	if isTerminal(p.out) {
		line = eraseLine + line // The cursor may be in a footer.
	}
	fmt.Fprintln(p.out, line)
}
