package gates

import (
	"fmt"
	"slices"
	"strings"
)

// Problem is one fault in a policy file.
type Problem struct {
	// Path locates the field, as in gates[2].soak.duration. It is empty for a
	// fault of the whole file.
	Path string `json:"path,omitempty"`
	// Line counts from 1, and is 0 if not known.
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

// String gives the line, the path and the message.
func (p Problem) String() string {
	text := p.Message
	if p.Path != "" {
		text = p.Path + ": " + text
	}
	if p.Line > 0 {
		text = fmt.Sprintf("line %d: %s", p.Line, text)
	}
	return text
}

// Problems is the error that Parse returns: all faults, in the file's order.
type Problems []Problem

// Error gives one problem on each line.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

const maxProblems = 50

// report gathers the problems of one policy.
type report struct {
	problems Problems
	dropped  int
	// firstLine is how many lines of the file come before the policy's text.
	firstLine int
	lines     map[string]int
	// unreadable holds the paths whose values could not be read. Validation says
	// nothing more of them, since they would only seem to be missing.
	unreadable map[string]bool
	// bare holds the paths of lists that were written as their only item.
	bare map[string]bool
}

// field is a place in the policy at which to read a value or report a problem.
type field struct {
	report *report
	path   string
	line   int
	// muted is set within a value that could not be read.
	muted bool
}

func newReport(firstLine int) *report {
	return &report{firstLine: firstLine, lines: map[string]int{}, unreadable: map[string]bool{}, bare: map[string]bool{}}
}

func (f field) child(name string) field {
	if f.path == "" {
		return f.moveTo(name)
	}
	return f.moveTo(f.path + "." + name)
}

func (f field) index(i int) field {
	if f.report.bare[f.path] {
		return f
	}
	return f.moveTo(fmt.Sprintf("%s[%d]", f.path, i))
}

// moveTo keeps the parent's line for a field that is not in the file.
func (f field) moveTo(path string) field {
	f.path, f.muted = path, f.muted || f.report.unreadable[path]
	if line, ok := f.report.lines[path]; ok {
		f.line = line
	}
	return f
}

func (f field) problem(format string, args ...any) {
	switch {
	case f.muted:
	case len(f.report.problems) == maxProblems:
		f.report.dropped++
	default:
		f.report.problems = append(f.report.problems,
			Problem{Path: clip(f.path, 200), Line: f.line, Message: clip(fmt.Sprintf(format, args...), maxEvidence)})
	}
}

func (f field) isWritten() bool {
	_, written := f.report.lines[f.path]
	return written
}

// unreadable reports a problem that leaves the field without a value.
func (f field) unreadable(format string, args ...any) {
	f.problem(format, args...)
	f.report.unreadable[f.path] = true
}

func (r *report) err() error {
	if len(r.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(r.problems, func(a, b Problem) int { return a.Line - b.Line })
	if r.dropped > 0 {
		return append(r.problems, Problem{Message: "and " + count(r.dropped, "more problem")})
	}
	return r.problems
}
