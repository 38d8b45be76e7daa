// Package doctor checks an install and the cluster around it. [Gather] reads the
// facts and changes nothing; [Examine] judges them and reads nothing.
//
// A fact keeps the error of its read, so what cannot be read makes its own checks
// unknown, and never OK. Each check is in one file with the reads that only it needs.
package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodegate/nodegate/internal/words"
)

// Level says how much a finding matters.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Warn    Level = "warn"    // It works, but will cause trouble some day.
	Unknown Level = "unknown" // The check could not be made.
	Fail    Level = "fail"    // Something that nodegate promises does not hold.
)

// Finding is one thing that a check saw.
type Finding struct {
	Check   string `json:"check"`
	Level   Level  `json:"level"`
	Message string `json:"message"`
	// Remedy is what to do about anything but OK.
	Remedy string `json:"remedy,omitempty"`
}

// Report is what Examine found.
type Report struct {
	// Level is the worst of the findings'.
	Level    Level     `json:"level"`
	Findings []Finding `json:"findings"`
}

var checks = []struct {
	name string
	run  func(*Facts) []Finding
}{
	{"replicas", checkReplicas},
	{"webhook", checkWebhook},
	{"certificate", checkCertificate},
	{"policy", checkPolicy},
	{"gates", checkGates},
	{"permissions", checkPermissions},
	{"host-executor", checkHostExecutor},
	{"budgets", checkPDBs},
	{"cordons", checkCordons},
	{"out-of-service", checkOutOfService},
	{"neighbours", checkNeighbours},
}

// Examine runs every check.
func Examine(facts *Facts) Report {
	bestFirst := []Level{OK, Warn, Unknown, Fail}
	report := Report{Level: OK}
	for _, check := range checks {
		for _, finding := range check.run(facts) {
			finding.Check = check.name
			report.Findings = append(report.Findings, finding)
			if slices.Index(bestFirst, finding.Level) > slices.Index(bestFirst, report.Level) {
				report.Level = finding.Level
			}
		}
	}
	return report
}

const reapply = "apply the chart again with helm upgrade"

func fine(format string, args ...any) []Finding {
	return []Finding{{Level: OK, Message: fmt.Sprintf(format, args...)}}
}

func found(level Level, remedy, format string, args ...any) []Finding {
	return []Finding{{Level: level, Message: fmt.Sprintf(format, args...), Remedy: remedy}}
}

// warnOf warns of the names, if there are any. The format has one verb, for them.
func warnOf(names []string, remedy, format string) []Finding {
	if len(names) == 0 {
		return nil
	}
	return found(Warn, remedy, format, firstFew(names))
}

// cannotTell reports the first failed read, and nothing if there is none.
func cannotTell(errs ...error) []Finding {
	if err := cmp.Or(errs...); err != nil {
		return found(Unknown, "", "could not check: %v", err)
	}
	return nil
}

func orFine(findings []Finding, format string, args ...any) []Finding {
	if len(findings) > 0 {
		return findings
	}
	return fine(format, args...)
}

// firstFew keeps a line short however large the cluster.
func firstFew(items []string) string { return words.Some(items, 5) }
