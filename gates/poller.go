package gates

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"
)

// Polling sets the pace of a gate that asks another system.
type Polling struct {
	// Interval is the pause between two reads. The default is 5s.
	Interval Duration `json:"interval,omitzero"`
	// Timeout bounds one read. The default is 10s.
	Timeout Duration `json:"timeout,omitzero"`
}

const (
	defaultInterval = 5 * time.Second
	defaultTimeout  = 10 * time.Second
	shortestPace    = Duration(100 * time.Millisecond)
	longestPace     = Duration(10 * time.Minute)
)

func (p Polling) pace() Polling           { return p }
func (p Polling) interval() time.Duration { return cmp.Or(time.Duration(p.Interval), defaultInterval) }
func (p Polling) timeout() time.Duration  { return cmp.Or(time.Duration(p.Timeout), defaultTimeout) }

func (p Polling) validate(at field) {
	check := func(name string, d Duration) {
		if d != 0 && (d < shortestPace || d > longestPace) {
			at.child(name).problem("must be between %s and %s", shortestPace, longestPace)
		}
	}
	check("interval", p.Interval)
	check("timeout", p.Timeout)
}

// polledCondition is a kind of gate whose data comes from asking another system.
type polledCondition interface {
	condition
	pace() Polling
	poll(ctx context.Context, env *environment, last *reading) reading
}

type poller struct {
	env       *environment
	dirty     signal
	condition polledCondition
	last      atomic.Pointer[reading]
}

func newPoller(env *environment, dirty signal, c polledCondition) *poller {
	return &poller{env: env, dirty: dirty, condition: c}
}

func (p *poller) run(ctx context.Context) {
	for ctx.Err() == nil {
		p.pollOnce(ctx)
		pause(ctx, p.condition.pace().interval())
	}
}

func (p *poller) pollOnce(ctx context.Context) {
	bounded, cancel := context.WithTimeout(ctx, p.condition.pace().timeout())
	defer cancel()
	asked := p.env.Clock.Now()
	r := p.condition.poll(bounded, p.env, new(p.latest()))
	r.At = asked
	if ctx.Err() == nil {
		p.last.Store(&r)
		p.dirty.send()
	}
}

func (p *poller) answered() bool { return p.last.Load() != nil }

func (p *poller) latest() reading { return *cmp.Or(p.last.Load(), &reading{}) }
