package gates

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"time"

	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
)

const (
	alertStateLabel = "alertstate"
	// versionMismatch is the alert of kubernetes-mixin that fires while components are at different minors.
	versionMismatch = "KubeVersionMismatch"
)

// ownJob matches the names that nodegate gives its Jobs.
var ownJob = regexp.MustCompile(`-[0-9a-f]{10}$`)

type alertSet map[model.Fingerprint]bool

// alertSurvey digests one poll's rules and alerts as they arrive.
type alertSurvey struct {
	*reach
	// namespace is where nodegate's Jobs run.
	namespace string

	blocking, versionSkew tally
	subjects              subjects
	// counted holds the blocking alerts, most of which both the rules and the series tell of.
	counted alertSet
	// fired are those of the last poll. One that is pending again is in resumed: its rule has been loaded anew.
	fired, resumed alertSet
	resumedName    string

	rules []neededRule
	// grouped is how many rules have their group's interval.
	grouped int
	// pendingSince belongs to the rule that is being read.
	pendingSince time.Time

	heartbeatFires bool
	// heartbeatSince is the latest start of an alert that always fires.
	heartbeatSince time.Time
}

func newAlertSurvey(s selection, stored []string, namespace string) *alertSurvey {
	return &alertSurvey{
		reach: newReach(s, stored), namespace: namespace, counted: alertSet{}, resumed: alertSet{},
		blocking: tally{maxGroups: spareGroups}, versionSkew: tally{maxGroups: 1},
	}
}

func (s *alertSurvey) alert(of *evaluatedRule, a activeAlert) {
	// Thanos shows external labels on the rule, and not on its alerts.
	labels := fixedLabels(of)
	maps.Copy(labels, a.Labels)
	// An alert that has no for is never restored, so it dates the evaluator's start.
	if s.isOurHeartbeat(labels, a.State) && of.holdsFor == 0 && a.ActiveAt.After(s.heartbeatSince) {
		s.heartbeatSince = a.ActiveAt
	}
	if a.State == prometheusv1.AlertStatePending && !s.gate.IncludePending && s.blocks(labels) && !s.isAboutOwnJob(labels) {
		s.pendingSince = earliest(s.pendingSince, a.ActiveAt)
		if s.fired[labels.Fingerprint()] {
			s.resumed[labels.Fingerprint()], s.resumedName = true, max(s.resumedName, of.name)
		}
	}
	s.note(labels, a.State, a.ActiveAt)
}

// sample takes in one series of ALERTS, which also has the alerts of evaluators whose rules are not listed.
func (s *alertSurvey) sample(sample *model.Sample) {
	labels := model.LabelSet(sample.Metric)
	state := cmp.Or(prometheusv1.AlertState(labels[alertStateLabel]), prometheusv1.AlertStateFiring)
	delete(labels, model.MetricNameLabel)
	delete(labels, alertStateLabel)
	s.note(labels, state, time.Time{})
}

func (s *alertSurvey) isOurHeartbeat(labels model.LabelSet, state prometheusv1.AlertState) bool {
	return state == prometheusv1.AlertStateFiring && s.gate.isHeartbeat(string(labels[model.AlertNameLabel])) && !s.isForeign(labels)
}

// isAboutOwnJob holds for a Job that failed, which its run reports and keeps for its log.
func (s *alertSurvey) isAboutOwnJob(labels model.LabelSet) bool {
	return s.namespace != "" && string(labels["namespace"]) == s.namespace && ownJob.MatchString(string(labels["job_name"]))
}

func (s *alertSurvey) note(labels model.LabelSet, state prometheusv1.AlertState, since time.Time) {
	name := string(labels[model.AlertNameLabel])
	s.heartbeatFires = s.heartbeatFires || name == s.gate.Heartbeat && s.isOurHeartbeat(labels, state)
	active := state != prometheusv1.AlertStateInactive && (state != prometheusv1.AlertStatePending || s.gate.IncludePending)
	if !active || !s.blocks(labels) || s.isAboutOwnJob(labels) || s.counted[labels.Fingerprint()] {
		return
	}
	s.counted[labels.Fingerprint()] = true
	found := obstacle{node: s.gate.nodeOf(labels), since: since, text: fmt.Sprintf("%s%s is %s", clip(name, 60), describeLabels(labels, s.block), clip(string(state), 10))}
	if name == versionMismatch {
		found.node = ""
		s.versionSkew.add(found)
	} else {
		s.blocking.add(found)
		s.subjects.count(subjectOf(labels, found.node))
	}
}

func (s *alertSurvey) rule(r *evaluatedRule) {
	needed, fixed := neededRule{evaluatedRule: *r, pendingSince: s.pendingSince}, fixedLabels(r)
	s.pendingSince, needed.labels = time.Time{}, nil
	if s.gate.IncludePending {
		needed.holdsFor = 0
	}
	if !r.records {
		s.noteRule(r, fixed)
	}
	if r.records && !s.isForeign(fixed) || !r.records && s.couldBlock(fixed) {
		s.rules = append(s.rules, needed)
	}
}

func (s *alertSurvey) endGroup(interval time.Duration) {
	for ; s.grouped < len(s.rules); s.grouped++ {
		s.rules[s.grouped].interval = interval
	}
}

// doubt says why the absence of a blocking alert would prove nothing.
func (s *alertSurvey) doubt(e evaluator) doubt {
	minUptime := time.Duration(s.gate.MinUptime)
	switch unreachable := s.reach.doubt(); {
	case s.gate.Heartbeat != "" && !s.heartbeatFires:
		return doubt{text: fmt.Sprintf("the heartbeat alert %s is not firing, so other alerts may be missing too", s.gate.Heartbeat)}
	case s.resumedName != "":
		return doubt{text: clip(s.resumedName, 80) + " was firing and is pending again, as after a restart or a reload of its rule"}
	case unreachable != "":
		return doubt{text: unreachable}
	case minUptime > 0 && e.started.IsZero():
		return doubt{text: "minUptime needs the evaluator's start, which on this server only an alert that always fires, such as Watchdog, can tell"}
	}
	ofRules := doubtAbout(withTheirSources(s.rules), e)
	if old := e.started.Add(minUptime); minUptime > 0 && e.now.Before(old) && (ofRules.text == "" || !ofRules.endsAt.IsZero() && ofRules.endsAt.Before(old)) {
		return doubt{endsAt: old, text: fmt.Sprintf("the evaluator started at %s, less than %s ago, and its alerts may not be back", stamp(e.started), s.gate.MinUptime)}
	}
	return ofRules
}

func (s *alertSurvey) reading(d doubt) reading {
	fired := s.counted
	maps.Copy(fired, s.resumed)
	if d.text != "" && len(fired) == 0 {
		fired = s.fired
	}
	return reading{
		fired:     fired,
		Obstacles: s.blocking.obstacles, VersionSkew: s.versionSkew.obstacles, Subjects: s.subjects.obstacles,
		Doubt: clip(d.text, maxEvidence), OpensAt: d.endsAt.Truncate(time.Second).UTC(),
	}
}
