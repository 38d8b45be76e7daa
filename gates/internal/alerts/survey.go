// Package alerts reads one poll of an alerts gate. It finds the alerts that block,
// and tells whether their absence would prove anything: the rules that could block
// must exist, be able to match, be evaluated, and have had their time since a restart.
package alerts

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"time"

	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/nodegate/nodegate/gates/internal/obstacle"
	"github.com/nodegate/nodegate/gates/internal/prometheus"
	"github.com/nodegate/nodegate/internal/words"
)

const (
	alertStateLabel = "alertstate"
	// VersionMismatch is the alert of kubernetes-mixin that fires while components are at different minors.
	VersionMismatch = "KubeVersionMismatch"
)

// ownJob matches the names that nodegate gives its Jobs.
var ownJob = regexp.MustCompile(`-[0-9a-f]{10}$`)

// Set holds alerts by their labels.
type Set map[model.Fingerprint]bool

// survey takes in one poll's rules and alerts as they arrive.
type survey struct {
	*matchability

	blocking, versionSkew obstacle.Tally
	subjects              obstacle.Tally
	// counted holds the blocking alerts, most of which both the rules and the series tell of.
	counted Set
	// fired are those of the last poll. One that is pending again is in resumed: its rule has been loaded anew.
	fired, resumed Set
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

// Outcome is what a poll found.
type Outcome struct {
	// VersionSkew holds the alerts that an upgrade causes until its last node is done, and Blocking the others.
	Blocking, VersionSkew, Subjects obstacle.Set
	// Doubt says why the absence of a blocking alert would prove nothing. DoubtEndsAt is zero unless time alone will end it.
	Doubt       string
	DoubtEndsAt time.Time
	// Fired is for the next poll: the blocking alerts that have not been seen to end.
	Fired Set
}

func newSurvey(selection Selection, stored []string, fired Set) *survey {
	return &survey{
		matchability: newMatchability(selection, stored), counted: Set{}, fired: fired, resumed: Set{},
		blocking: obstacle.Tally{MaxGroups: obstacle.SpareGroups}, versionSkew: obstacle.Tally{MaxGroups: 1}, subjects: obstacle.NewSubjects(),
	}
}

// Judge is Read for series of ALERTS that are given. It takes the rules to exist and to be evaluated.
func Judge(selection Selection, series []model.LabelSet) Outcome {
	s := newSurvey(selection, nil, nil)
	for _, labels := range series {
		s.sample(&model.Sample{Metric: model.Metric(labels.Clone())})
	}
	if len(s.Block) == 0 {
		return s.outcome(doubt{text: allExpired})
	}
	return s.outcome(s.doubtOfHeartbeat())
}

// Read polls the server once. Fired is that of the last Outcome.
func Read(ctx context.Context, server *prometheus.Client, selection Selection, fired Set, now time.Time) (Outcome, error) {
	stored, err := server.StoredLabels(ctx, selection.seriesLabels())
	if err != nil {
		return Outcome{}, err
	}
	s := newSurvey(selection, stored, fired)
	serverTime, noRules := server.Rules(ctx, s)
	if err := server.Query(ctx, "ALERTS", s.sample); err != nil {
		return Outcome{}, err
	}
	if noRules != nil {
		return s.outcome(doubt{text: "/api/v1/rules must show that the rules are evaluated: " + noRules.Error()}), nil //nolint:nilerr // The alerts that were read still count.
	}
	// The start is read last, so that a restart in between is seen.
	e := evaluator{now: cmp.Or(serverTime, now), started: cmp.Or(server.StartTime(ctx), s.heartbeatSince)}
	if ctx.Err() != nil {
		return Outcome{}, server.Failure(words.PlainCause(ctx.Err()))
	}
	return s.outcome(s.doubt(e)), nil
}

func (s *survey) Alert(of *prometheus.Rule, a prometheus.Alert) {
	// Thanos shows external labels on the rule, and not on its alerts.
	labels := fixedLabels(of)
	maps.Copy(labels, a.Labels)
	// An alert that has no for is never restored, so it dates the evaluator's start.
	if s.isOurHeartbeat(labels, a.State) && of.For == 0 && a.ActiveAt.After(s.heartbeatSince) {
		s.heartbeatSince = a.ActiveAt
	}
	if a.State == prometheusv1.AlertStatePending && !s.IncludePending && s.blocks(labels) && !s.isAboutOwnJob(labels) {
		s.pendingSince = obstacle.Earliest(s.pendingSince, a.ActiveAt)
		if s.fired[labels.Fingerprint()] {
			s.resumed[labels.Fingerprint()], s.resumedName = true, max(s.resumedName, of.Name)
		}
	}
	s.note(labels, a.State, a.ActiveAt)
}

// sample takes in one series of ALERTS, which also has the alerts of evaluators whose rules are not listed.
func (s *survey) sample(sample *model.Sample) {
	labels := model.LabelSet(sample.Metric)
	state := cmp.Or(prometheusv1.AlertState(labels[alertStateLabel]), prometheusv1.AlertStateFiring)
	delete(labels, model.MetricNameLabel)
	delete(labels, alertStateLabel)
	s.note(labels, state, time.Time{})
}

func (s *survey) isOurHeartbeat(labels model.LabelSet, state prometheusv1.AlertState) bool {
	return state == prometheusv1.AlertStateFiring && s.isHeartbeat(string(labels[model.AlertNameLabel])) && !s.isForeign(labels)
}

// isAboutOwnJob holds for a Job that failed, which its run reports and keeps for its log.
func (s *survey) isAboutOwnJob(labels model.LabelSet) bool {
	return s.Namespace != "" && string(labels["namespace"]) == s.Namespace && ownJob.MatchString(string(labels["job_name"]))
}

func (s *survey) note(labels model.LabelSet, state prometheusv1.AlertState, since time.Time) {
	name := string(labels[model.AlertNameLabel])
	s.heartbeatFires = s.heartbeatFires || name == s.Heartbeat && s.isOurHeartbeat(labels, state)
	active := state != prometheusv1.AlertStateInactive && (state != prometheusv1.AlertStatePending || s.IncludePending)
	if !active || !s.blocks(labels) || s.isAboutOwnJob(labels) || s.counted[labels.Fingerprint()] {
		return
	}
	s.counted[labels.Fingerprint()] = true
	found := obstacle.Obstacle{Node: s.nodeOf(labels), Since: since, Text: fmt.Sprintf("%s%s is %s", words.Line(name, 60), DescribeLabels(labels, s.Block), words.Line(string(state), 10))}
	if name == VersionMismatch {
		found.Node = ""
		s.versionSkew.Add(found)
	} else {
		s.blocking.Add(found)
		s.subjects.Add(obstacle.Obstacle{Node: obstacle.SubjectOf(labels, found.Node)})
	}
}

func (s *survey) Rule(r *prometheus.Rule) {
	needed, fixed := neededRule{Rule: *r, pendingSince: s.pendingSince}, fixedLabels(r)
	s.pendingSince, needed.Labels = time.Time{}, nil
	if s.IncludePending {
		needed.For = 0
	}
	if !r.Records {
		s.noteRule(r, fixed)
	}
	if r.Records && !s.isForeign(fixed) || !r.Records && s.couldBlock(fixed) {
		s.rules = append(s.rules, needed)
	}
}

func (s *survey) EndGroup(interval time.Duration) {
	for ; s.grouped < len(s.rules); s.grouped++ {
		s.rules[s.grouped].interval = interval
	}
}

// doubt says why the absence of a blocking alert would prove nothing.
func (s *survey) doubt(e evaluator) doubt {
	minUptime := time.Duration(s.MinUptime)
	ofHeartbeat, unmatchable := s.doubtOfHeartbeat(), s.matchability.doubt()
	switch {
	case ofHeartbeat.text != "":
		return ofHeartbeat
	case s.resumedName != "":
		return doubt{text: words.Line(s.resumedName, 80) + " was firing and is pending again, as after a restart or a reload of its rule"}
	case unmatchable != "":
		return doubt{text: unmatchable}
	case minUptime > 0 && e.started.IsZero():
		return doubt{text: "minUptime needs the evaluator's start, which on this server only an alert that always fires, such as Watchdog, can tell"}
	}
	ofRules := doubtAbout(withTheirSources(s.rules), e)
	oldEnoughAt := e.started.Add(minUptime)
	outlastsRules := ofRules.text == "" || !ofRules.endsAt.IsZero() && ofRules.endsAt.Before(oldEnoughAt)
	if minUptime > 0 && e.now.Before(oldEnoughAt) && outlastsRules {
		return doubt{endsAt: oldEnoughAt, text: fmt.Sprintf("the evaluator started at %s, less than %s ago, and its alerts may not be back", words.Time(e.started), s.MinUptime)}
	}
	return ofRules
}

func (s *survey) doubtOfHeartbeat() doubt {
	if s.Heartbeat == "" || s.heartbeatFires {
		return doubt{}
	}
	return doubt{text: fmt.Sprintf("the heartbeat alert %s is not firing, so other alerts may be missing too", s.Heartbeat)}
}

func (s *survey) outcome(d doubt) Outcome {
	fired := s.counted
	maps.Copy(fired, s.resumed)
	if d.text != "" && len(fired) == 0 {
		fired = s.fired
	}
	return Outcome{
		Blocking: s.blocking.Set, VersionSkew: s.versionSkew.Set, Subjects: s.subjects.Set,
		Doubt: d.text, DoubtEndsAt: d.endsAt.Truncate(time.Second).UTC(), Fired: fired,
	}
}
