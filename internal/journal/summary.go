package journal

import (
	"cmp"
	"slices"
	"time"
)

// Summary says what enforcement would have changed, and what it has refused.
type Summary struct {
	CompleteSince time.Time `json:"completeSince"`
	// Judged counts the times that a node was taken through the webhook.
	Judged int `json:"judged"`
	// Cleared counts those of them at which gates were asked, and open. An exempt user says nothing of enforcement.
	Cleared int `json:"cleared"`
	// OwnWork counts those of runs and requests, which wait under every action.
	OwnWork int `json:"ownWork"`
	// WouldRefuse and Refused count requests.
	WouldRefuse int `json:"wouldRefuse"`
	Refused     int `json:"refused"`
	// Overridden counts the uses of overrides and of break-glass.
	Overridden int `json:"overridden"`
	// Gates has a row for each kind of refusal, user and gate. A request counts for each gate that was not open.
	Gates []GateRow `json:"gates"`
}

// GateRow sums up what one gate did, or would have done, to one user.
type GateRow struct {
	Kind  Kind     `json:"kind"`
	User  string   `json:"user"`
	Rule  string   `json:"rule,omitempty"`
	Gate  string   `json:"gate"`
	Count int      `json:"count"`
	Nodes []string `json:"nodes"`
	// First may be before the summary's time, since repeats are kept only as a count.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// Summarize sums up the whole journal; see [Journal.Select].
func (j *Journal) Summarize() Summary {
	s := Summary{CompleteSince: j.CompleteSince, Gates: []GateRow{}}
	for i := range j.Entries {
		switch e := &j.Entries[i]; {
		case e.Kind == WouldRefuse:
			s.WouldRefuse += e.Count
			s.addRows(e)
		case e.Kind == Refused:
			s.Refused += e.Count
			s.addRows(e)
		case e.Kind == Overridden || e.Kind == BreakGlass:
			s.Overridden += e.Count
		case e.Kind == Taken && e.Operation.IsOwnWork():
			s.OwnWork++
		case e.Kind == Taken && e.User != "":
			if s.Judged++; e.Cleared {
				s.Cleared++
			}
		}
	}
	slices.SortFunc(s.Gates, func(a, b GateRow) int {
		return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(b.Count, a.Count), cmp.Compare(a.User, b.User), cmp.Compare(a.Gate, b.Gate))
	})
	return s
}

func (s *Summary) addRows(e *Entry) {
	for _, gate := range e.Gates {
		i := slices.IndexFunc(s.Gates, func(row GateRow) bool {
			return row.Kind == e.Kind && row.User == e.User && row.Rule == e.Rule && row.Gate == gate
		})
		if i < 0 {
			i, s.Gates = len(s.Gates), append(s.Gates, GateRow{Kind: e.Kind, User: e.User, Rule: e.Rule, Gate: gate, Nodes: []string{}, First: e.From})
		}
		row := &s.Gates[i]
		row.Count, row.Last = row.Count+e.Count, later(row.Last, e.Until)
		if at, listed := slices.BinarySearch(row.Nodes, e.Node); !listed && e.Node != "" {
			row.Nodes = slices.Insert(row.Nodes, at, e.Node)
		}
	}
}
