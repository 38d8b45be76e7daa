package cli

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestEachOutageIsToldOnceAndOnlyAfterEnoughLooks(t *testing.T) {
	looks := func(second int64, count int) []time.Time {
		return slices.Repeat([]time.Time{time.Unix(second, 0)}, count)
	}
	unanswered := make([]time.Time, 20)
	for name, c := range map[string]struct {
		reports []time.Time
		told    int
	}{
		"reports that keep coming, by whatever clock": {slices.Concat(looks(1, 3), looks(2, 3), looks(3, 3)), 0},
		"a restart of the API server":                 {slices.Concat(looks(1, 2), unanswered, looks(1, 2), looks(2, 1)), 0},
		"a long outage":                               {looks(1, 50), 1},
		"two outages":                                 {slices.Concat(looks(1, 7), looks(2, 7)), 2},
	} {
		quiet, told := silence{}, 0
		for _, report := range c.reports {
			if quiet.becomesOutage(report) {
				told++
			}
		}
		NewWithT(t).Expect(told).To(Equal(c.told), name)
	}
}
