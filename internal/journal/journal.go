// Package journal is the history of maintenance that nodegate history prints: who took which node,
// and what was refused. It is kept in the ConfigMap nodegate-journal, within a size and an age.
//
// journal.go merges and trims, summary.go sums up, and a [Writer] stores. No decision waits for any of it.
package journal

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/words"
)

// The limits of a journal.
const (
	MaxAge = 30 * 24 * time.Hour
	// MaxBytes is that of its entries as JSON. Even if that did not compress, it would fit a ConfigMap.
	MaxBytes = 900 << 10
	// repeatWithin makes one entry of kured's hourly tries, and not of a nightly job's.
	repeatWithin = 6 * time.Hour
	mostListed   = 20
)

// Kind is what happened.
type Kind string

// The kinds of entry. The first two last for a time, and the others are counted.
const (
	Taken       Kind = "Taken"
	Contained   Kind = "Contained"
	Refused     Kind = "Refused"
	WouldRefuse Kind = "WouldRefuse"
	Overridden  Kind = "Overridden"
	BreakGlass  Kind = "BreakGlass"
	// RequestEnded says how a NodeRequest came out, which its deletion would otherwise erase.
	RequestEnded Kind = "RequestEnded"
)

// Lasts is true of the kinds that hold a node for a time.
func (k Kind) Lasts() bool { return k == Taken || k == Contained }

// Entry is one thing that happened, or its repeats.
type Entry struct {
	Kind Kind `json:"kind"`
	// Node is empty for a request about the whole cluster.
	Node string `json:"node,omitempty"`
	// User is empty for a cordon that the webhook did not see. For a run it is its author, if it has one.
	User string `json:"user,omitempty"`
	// Work names the run or the request.
	Work      string          `json:"work,omitempty"`
	Operation gates.Operation `json:"operation,omitempty"`
	Rule      string          `json:"rule,omitempty"`
	From      time.Time       `json:"from"`
	// Until is the last repeat, or when the node was given back. It is zero while the node is held.
	Until time.Time `json:"until,omitzero"`
	Count int       `json:"count,omitempty"`
	// Gates are those that were not open. Of Taken and Overridden, they are those that an override opened.
	Gates    []string `json:"gates,omitempty"`
	Override string   `json:"override,omitempty"`
	// Cleared is set if a node was taken with its gates open, and not merely let pass.
	Cleared bool `json:"cleared,omitempty"`
	// Reason is what a person gave as theirs, and Message the last verdict.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Moved names the first workloads that left the node, and MovedCount counts them all.
	Moved      []string `json:"moved,omitempty"`
	MovedCount int      `json:"movedCount,omitempty"`
}

// EntryOf is the open entry of a claim. It dates a cordon of unknown age now.
func EntryOf(node string, claim *gates.Claim, now time.Time) Entry {
	entry := Entry{
		Kind: Taken, Node: node, User: claim.User, Work: claim.Work, Operation: claim.Operation, Rule: claim.Rule,
		From: cmp.Or(claim.Since, now), Gates: claim.Overridden, Reason: claim.Reason, Cleared: claim.Cleared,
	}
	if claim.Operation.IsRun() && claim.Author != "" {
		entry.User = claim.Author
	}
	if claim.Contains {
		entry.Kind = Contained
	}
	return entry
}

// IsOpen is true while the node is held.
func (e *Entry) IsOpen() bool { return e.Kind.Lasts() && e.Until.IsZero() }

// Who names the actor for people.
func (e *Entry) Who() string {
	if e.Work != "" && e.User != "" && !strings.HasPrefix(e.User, "system:serviceaccount:") || e.Operation == gates.OperationTake {
		return e.User + " (" + e.Work + ")"
	}
	return cmp.Or(e.Work, e.User, "somebody")
}

// SameHolder tells whether both are about one actor's work on one node.
func (e *Entry) SameHolder(other *Entry) bool {
	return e.Kind == other.Kind && e.Node == other.Node && e.User == other.User && e.Work == other.Work
}

// continuedBy tells whether next is a later state of the entry, or a repeat of it.
func (e *Entry) continuedBy(next *Entry) bool {
	if !e.SameHolder(next) || e.Kind == RequestEnded {
		return false
	}
	if e.Kind.Lasts() {
		return e.From.Equal(next.From)
	}
	return e.Operation == next.Operation && e.Rule == next.Rule && e.Override == next.Override && e.Reason == next.Reason &&
		slices.Equal(e.Gates, next.Gates) && next.From.Sub(e.Until) < repeatWithin
}

func (e *Entry) bounded() Entry {
	b := *e
	b.Node, b.User, b.Work = words.Line(e.Node, 253), words.Line(e.User, 256), words.Line(e.Work, 300)
	b.Reason, b.Message = words.Line(e.Reason, 256), words.Line(e.Message, 400)
	b.Gates, b.Moved = e.Gates[:min(len(e.Gates), mostListed)], e.Moved[:min(len(e.Moved), mostListed)]
	b.From, b.Until = e.From.UTC().Truncate(time.Millisecond), e.Until.UTC().Truncate(time.Millisecond)
	return b
}

// Journal is the stored form.
type Journal struct {
	// CompleteSince is when recording began, or the time of the newest entry that had to be dropped.
	CompleteSince time.Time `json:"completeSince"`
	// Entries are in the order in which they began.
	Entries []Entry `json:"entries"`
}

// Add merges an entry in, and returns what it has become.
func (j *Journal) Add(next Entry) Entry {
	next = next.bounded()
	for i := range slices.Backward(j.Entries) {
		old := &j.Entries[i]
		if !old.continuedBy(&next) {
			continue
		}
		if !next.Kind.Lasts() {
			next.From, next.Until, next.Count = earlier(old.From, next.From), later(old.Until, next.Until), old.Count+next.Count
		}
		j.Entries = slices.Delete(j.Entries, i, i+1)
		break
	}
	at, _ := slices.BinarySearchFunc(j.Entries, next.From, func(e Entry, from time.Time) int { return cmp.Or(e.From.Compare(from), -1) })
	j.Entries = slices.Insert(j.Entries, at, next)
	return next
}

// Trim drops what is past the limits, the oldest first. Refusals give way while they
// take more than half the room, so that a flood of them cannot erase who took what.
func (j *Journal) Trim(now time.Time) {
	j.CompleteSince = later(cmp.Or(j.CompleteSince, now), now.Add(-MaxAge))
	j.Entries = slices.DeleteFunc(j.Entries, func(e Entry) bool { return !e.IsOpen() && now.Sub(e.Until) > MaxAge })
	isRefusal := func(e *Entry) bool { return e.Kind == Refused || e.Kind == WouldRefuse }
	var total, refusals int
	for i := range j.Entries {
		size := j.Entries[i].size()
		if total += size; isRefusal(&j.Entries[i]) {
			refusals += size
		}
	}
	dropWhileFull := func(givesWay func(*Entry) bool) {
		j.Entries = slices.DeleteFunc(j.Entries, func(e Entry) bool {
			if total <= MaxBytes || !givesWay(&e) {
				return false
			}
			if total -= e.size(); isRefusal(&e) {
				refusals -= e.size()
			}
			j.CompleteSince = later(j.CompleteSince, later(e.From, e.Until))
			return true
		})
	}
	dropWhileFull(func(e *Entry) bool { return isRefusal(e) && refusals > MaxBytes/2 })
	dropWhileFull(func(e *Entry) bool { return !e.IsOpen() })
	dropWhileFull(func(*Entry) bool { return true })
}

func (e *Entry) size() int {
	text, _ := json.Marshal(e) // Its fields all have a JSON form.
	return len(text) + len(",")
}

// Select returns the entries about a node, or about any if that is empty, that lasted to since or beyond.
func (j *Journal) Select(node string, since time.Time) Journal {
	entries := slices.DeleteFunc(append([]Entry{}, j.Entries...), func(e Entry) bool {
		return node != "" && e.Node != node || !e.IsOpen() && e.Until.Before(since)
	})
	return Journal{CompleteSince: later(j.CompleteSince, since), Entries: entries}
}

// StandingRefusals returns the last refusal of each user for each node, unless they have had it since or have long given up.
func (j *Journal) StandingRefusals(now time.Time) (standing []Entry) {
	// kured asks again after an hour.
	const givenUpAfter = 2 * time.Hour
	recent := j.Select("", now.Add(-givenUpAfter)).Entries
	for _, refusal := range recent {
		supersedes := func(e Entry) bool {
			return e.Node == refusal.Node && e.User == refusal.User &&
				(e.Kind == Taken && e.From.After(refusal.Until) || e.Kind == Refused && e.Until.After(refusal.Until))
		}
		if refusal.Kind == Refused && !slices.ContainsFunc(recent, supersedes) {
			standing = append(standing, refusal)
		}
	}
	return standing
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
