// Package doctor checks an install and the cluster around it. Gather reads the
// facts and changes nothing; Examine judges them and reads nothing.
package doctor

import (
	"fmt"
	"slices"
	"time"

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
	{"budgets", checkBudgets},
	{"cordons", checkCordons},
	{"out-of-service", checkOutOfService},
	{"neighbours", checkNeighbours},
}

// Examine runs every check.
func Examine(facts *Facts) Report {
	worse := []Level{OK, Warn, Unknown, Fail}
	report := Report{Level: OK}
	for _, check := range checks {
		for _, finding := range check.run(facts) {
			finding.Check = check.name
			report.Findings = append(report.Findings, finding)
			report.Level = worse[max(slices.Index(worse, report.Level), slices.Index(worse, finding.Level))]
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

// cannotTell reports the first failed read, and nothing if there is none.
func cannotTell(errs ...error) []Finding {
	for _, err := range errs {
		if err != nil {
			return found(Unknown, "", "could not check: %v", err)
		}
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

func days(d time.Duration) string { return words.Count(int(d/(24*time.Hour)), "day") }
