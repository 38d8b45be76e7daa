package gates

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/gates/internal/decode"
	"github.com/nodegate/nodegate/internal/sleep"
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

func (p Polling) validate(at decode.Field) {
	check := func(name string, d Duration) {
		if d != 0 && (d < shortestPace || d > longestPace) {
			at.Child(name).Problem("must be between %s and %s", shortestPace, longestPace)
		}
	}
	check("interval", p.Interval)
	check("timeout", p.Timeout)
}

// polledCondition is a kind of gate whose data comes from asking another system.
type polledCondition interface {
	Condition
	pace() Polling
	newPoll(env *environment) poll
}

// poll reads once. It may remember earlier reads, and is never called twice at a time.
type poll func(ctx context.Context) data

type poller struct {
	env  *environment
	pace Polling
	poll poll
	last atomic.Pointer[data]
}

func (p *poller) Run(ctx context.Context) {
	for ctx.Err() == nil {
		p.pollOnce(ctx)
		_ = sleep.For(ctx, p.pace.interval())
	}
}

func (p *poller) pollOnce(ctx context.Context) {
	bounded, cancel := context.WithTimeout(ctx, p.pace.timeout())
	defer cancel()
	asked := p.env.Clock.Now()
	d := p.poll(bounded)
	d.At = asked
	if ctx.Err() == nil {
		p.last.Store(&d)
		p.env.changed.Send()
	}
}

func (p *poller) Answered() bool { return p.last.Load() != nil }

func (p *poller) latest() data { return *cmp.Or(p.last.Load(), &data{}) }
