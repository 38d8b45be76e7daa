package decode

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodegate/nodegate/internal/words"
)

// Problem is one fault in a file.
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

// Problems is all the faults of a file, in the file's order.
type Problems []Problem

// Error gives one problem on each line.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// MaxProblems is how many are listed. The rest are counted.
const MaxProblems = 50

const maxMessage = 480

// report gathers the problems of one file.
type report struct {
	grammar  Grammar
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

// Field is a place in the file at which to read a value or report a problem.
type Field struct {
	report *report
	path   string
	line   int
	// muted is set within a value that could not be read.
	muted bool
}

// Root is the place of a whole file, which begins after firstLine lines of another.
func Root(grammar Grammar, firstLine int) Field {
	return Field{report: &report{grammar: grammar, firstLine: firstLine, lines: map[string]int{}, unreadable: map[string]bool{}, bare: map[string]bool{}}}
}

// Child is the place of a field within this one.
func (f Field) Child(name string) Field {
	if f.path == "" {
		return f.moveTo(name)
	}
	return f.moveTo(f.path + "." + name)
}

// Index is the place of an item of this list.
func (f Field) Index(i int) Field {
	if f.report.bare[f.path] {
		return f
	}
	return f.moveTo(f.path + "[" + strconv.Itoa(i) + "]")
}

// moveTo keeps the parent's line for a field that is not in the file.
func (f Field) moveTo(path string) Field {
	f.path, f.muted = path, f.muted || f.report.unreadable[""] || f.report.unreadable[path]
	if line, ok := f.report.lines[path]; ok {
		f.line = line
	}
	return f
}

// Problem reports a fault here, unless the value could not be read at all.
func (f Field) Problem(format string, args ...any) {
	switch {
	case f.muted || f.path == "" && f.report.unreadable[""]:
	case len(f.report.problems) == MaxProblems:
		f.report.dropped++
	default:
		f.report.problems = append(f.report.problems,
			Problem{Path: words.Line(f.path, 200), Line: f.line, Message: words.Line(fmt.Sprintf(format, args...), maxMessage)})
	}
}

// HasProblems reports whether a fault has been found anywhere in the file.
func (f Field) HasProblems() bool { return len(f.report.problems) > 0 }

// Line is where this field is, or its nearest parent. It is 0 if not known.
func (f Field) Line() int { return f.line }

// IsWritten reports whether the file has this field.
func (f Field) IsWritten() bool {
	_, written := f.report.lines[f.path]
	return written
}

// unreadable reports a problem that leaves the field without a value.
func (f Field) unreadable(format string, args ...any) {
	f.Problem(format, args...)
	f.report.unreadable[f.path] = true
}

// FileProblem is a fault of a whole file. Line is 0 if not known.
func FileProblem(line int, format string, args ...any) error {
	return Problems{{Line: line, Message: words.Line(fmt.Sprintf(format, args...), maxMessage)}}
}

// Err returns the problems of the whole file as [Problems], or nil.
func (f Field) Err() error {
	r := f.report
	if len(r.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(r.problems, func(a, b Problem) int { return a.Line - b.Line })
	if r.dropped > 0 {
		return append(r.problems, Problem{Message: "and " + words.Count(r.dropped, "more problem")})
	}
	return r.problems
}
