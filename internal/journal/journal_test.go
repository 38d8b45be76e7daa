package journal_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/journal"
)

var noon = time.Date(2027, 1, 12, 12, 0, 0, 0, time.UTC)

func refusal(user string, at time.Time, closed ...string) journal.Entry {
	return journal.Entry{Kind: journal.Refused, Node: "a", User: user, Operation: gates.OperationCordon, From: at, Until: at, Count: 1, Gates: closed}
}

func TestRepeatsAreOneEntryInWhateverOrderReplicasStoreThem(t *testing.T) {
	g, j := NewWithT(t), &journal.Journal{}
	for _, hour := range rand.New(rand.NewPCG(1, 1)).Perm(5) {
		j.Add(refusal("kured", noon.Add(time.Duration(hour)*time.Hour), "night"))
	}
	j.Add(refusal("kured", noon, "alerts"))
	j.Add(refusal("alice", noon, "night"))
	j.Add(refusal("kured", noon.Add(24*time.Hour), "night"))
	g.Expect(j.Entries).To(HaveLen(4))
	g.Expect(j.Entries[0]).To(And(HaveField("Count", 5), HaveField("From", noon), HaveField("Until", noon.Add(4*time.Hour))))
	g.Expect(j.Summarize().Gates[0]).To(And(HaveField("User", "kured"), HaveField("Gate", "night"), HaveField("Count", 6)))
}

func TestAFloodOfRefusalsErasesNoTakeAndSaysWhatIsMissing(t *testing.T) {
	g, j := NewWithT(t), &journal.Journal{CompleteSince: noon}
	j.Add(journal.Entry{Kind: journal.Taken, Node: "a", User: "alice", From: noon, Until: noon.Add(time.Second)})
	for i := range 3000 {
		flood := refusal(fmt.Sprint("user-", i), noon.Add(time.Duration(i+2)*time.Second))
		flood.Message = strings.Repeat("x", 5000)
		j.Add(flood)
	}
	j.Trim(noon.Add(time.Hour))
	text, err := json.Marshal(j.Entries)
	g.Expect(len(text), err).To(BeNumerically("~", journal.MaxBytes-500, 501))
	g.Expect(j.Entries[0].User).To(Equal("alice"))
	g.Expect(j.CompleteSince).To(Equal(j.Entries[1].From.Add(-time.Second)))
}

func TestAYearOfNightsTakesTheRoomOfAMonth(t *testing.T) {
	g, j := NewWithT(t), &journal.Journal{}
	j.Add(journal.Entry{Kind: journal.Contained, Node: "sick", From: noon})
	for day := range 365 {
		at := noon.AddDate(0, 0, day)
		j.Add(journal.Entry{Kind: journal.Taken, Node: "a", From: at, Until: at.Add(time.Minute)})
		j.Trim(at.Add(time.Hour))
	}
	g.Expect(j.Entries).To(HaveLen(31))
	g.Expect(j.Entries[0].Node).To(Equal("sick"), "what is still held never expires")
	g.Expect(j.CompleteSince).To(Equal(noon.AddDate(0, 0, 334).Add(time.Hour)))
}

func TestARefusalStandsUntilItsUserHasTheNodeOrHasGivenUp(t *testing.T) {
	g, j := NewWithT(t), &journal.Journal{}
	for _, user := range []string{"kured", "alice"} {
		j.Add(refusal(user, noon, "night"))
	}
	j.Add(refusal("kured", noon.Add(time.Minute), "alerts"))
	j.Add(journal.Entry{Kind: journal.Taken, Node: "a", User: "alice", From: noon.Add(time.Minute)})
	g.Expect(j.StandingRefusals(noon.Add(time.Hour))).To(ConsistOf(HaveField("Gates", ConsistOf("alerts"))))
	g.Expect(j.StandingRefusals(noon.Add(3 * time.Hour))).To(BeEmpty())
}

func TestASummaryTakesNoExemptCordonForEvidenceAndDatesOlderRepeats(t *testing.T) {
	g, j := NewWithT(t), &journal.Journal{}
	j.Add(journal.EntryOf("a", &gates.Claim{Actor: gates.Actor{User: "exempt"}, Operation: gates.OperationCordon}, noon))
	j.Add(refusal("kured", noon, "night"))
	j.Add(refusal("kured", noon.Add(2*time.Hour), "night"))
	recent := j.Select("", noon.Add(time.Hour))
	g.Expect(recent.Summarize()).To(And(HaveField("Judged", 1), HaveField("Cleared", 0), HaveField("Gates", ConsistOf(HaveField("First", noon)))))
}
