package notify

import (
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"

	"github.com/nodegate/nodegate/internal/sleep"
)

// pacing bounds the work spent on one message.
type pacing struct {
	timeout time.Duration
	// waits are the pauses between attempts.
	waits []time.Duration
}

var defaultPacing = pacing{
	timeout: 15 * time.Second,
	waits:   []time.Duration{2 * time.Second, 10 * time.Second, time.Minute},
}

// receiver sends to one target, in order, so that a slow one delays no other.
type receiver struct {
	target
	pacing pacing
	queue  queue
	cancel context.CancelFunc
	done   chan struct{}
}

func startReceiver(ctx context.Context, t target, p pacing, log logr.Logger) *receiver {
	ctx, cancel := context.WithCancel(ctx)
	r := &receiver{target: t, pacing: p, queue: make(queue, queueLength), cancel: cancel, done: make(chan struct{})}
	go r.run(ctx, log)
	return r
}

func (r *receiver) run(ctx context.Context, log logr.Logger) {
	defer close(r.done)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case text, open := <-r.queue:
			if !open {
				return
			}
			result := resultSent
			if err := r.deliver(ctx, text); err != nil {
				result = resultFailed
				log.Error(redact(err, r.url), "A notification was not delivered", "receiver", r.place)
			}
			deliveries.WithLabelValues(result).Inc()
		}
	}
}

func (r *receiver) deliver(ctx context.Context, text string) error {
	err := r.attempt(ctx, text)
	for _, wait := range r.pacing.waits {
		if err == nil {
			break
		}
		if refused, ok := errors.AsType[*refusal](err); ok {
			if refused.final() {
				break
			}
			wait = max(wait, refused.retryAfter)
		}
		if sleep.For(ctx, wait) != nil {
			return err
		}
		err = r.attempt(ctx, text)
	}
	return err
}

func (r *receiver) attempt(ctx context.Context, text string) error {
	ctx, cancel := context.WithTimeout(ctx, r.pacing.timeout)
	defer cancel()
	return r.sender.send(ctx, text)
}
