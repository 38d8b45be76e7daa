package slots

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestLifeOfADrainUnderAnothersCordon(t *testing.T) {
	begin := func(s *scene) { s.ledger.beginDrain("bob", s.node, s.observed, s.now) }
	for name, c := range map[string]struct {
		steps []step
		lasts bool
	}{
		"within a day":                  {[]step{heartbeat, after(23 * time.Hour)}, true},
		"after a day, though it evicts": {[]step{after(23 * time.Hour), begin, after(time.Hour)}, false},
		"uncordoned":                    {[]step{uncordoned}, false},
		"cordoned again":                {[]step{uncordoned, cordoned}, false},
		"cordoned again unseen":         {[]step{after(time.Minute), uncordoned, cordoned, restart}, false},
		"begun again after that":        {[]step{uncordoned, cordoned, begin}, true},
		"node deleted":                  {[]step{nodeDeleted}, false},
	} {
		t.Run(name, func(t *testing.T) {
			g, s := NewWithT(t), play(t, append([]step{askCordon, cordoned, begin}, c.steps...))
			g.Expect(s.ledger.hasBegunDrain("n1", "bob", s.observed, s.now)).To(Equal(c.lasts))
			g.Expect(s.ledger.hasBegunDrain("n1", "carol", s.observed, s.now)).To(BeFalse())
			s.ledger.sweep(s.observed, s.now)
			_, isKept := s.ledger.Drains["n1"]
			g.Expect(isKept).To(Equal(c.lasts), "after a sweep")
		})
	}
}
