// Package notify tells people what happened, through the receivers that a
// Secret lists. Delivery is best effort: nothing ever waits for it.
//
// Each URL of the Secret gets a queue and a goroutine. An http or https URL is sent
// Slack's JSON, and any other goes through shoutrrr. No URL is ever logged.
package notify

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodegate/nodegate/internal/sleep"
)

// queueLength is how many messages wait for one receiver before the oldest is dropped.
const queueLength = 256

// Notifier delivers messages in the background. A nil Notifier discards them.
type Notifier struct {
	log    logr.Logger
	pacing pacing

	mu sync.Mutex
	// receivers, by URL, is nil until the Secret has been read. Until then messages wait in early.
	receivers map[string]*receiver
	early     queue
}

func newNotifier(log logr.Logger, p pacing) *Notifier {
	return &Notifier{log: log, pacing: p, early: make(queue, queueLength)}
}

// Send queues text for every receiver and returns at once. Call it once, after
// the change that it tells of is stored. The text is never read as markup.
func (n *Notifier) Send(text string) {
	if n == nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.receivers == nil {
		n.early.push(text)
	}
	for _, r := range n.receivers {
		r.queue.push(text)
	}
}

// use replaces the receivers. One whose URL is unchanged keeps its queue.
func (n *Notifier) use(ctx context.Context, targets []target) {
	n.mu.Lock()
	defer n.mu.Unlock()
	next := make(map[string]*receiver, len(targets))
	for _, t := range targets {
		next[t.url] = n.receivers[t.url]
		if next[t.url] == nil {
			next[t.url] = startReceiver(ctx, t, n.pacing, n.log)
		}
	}
	for url, r := range n.receivers {
		if next[url] == nil {
			r.cancel()
		}
	}
	n.receivers = next
	for len(n.early) > 0 {
		text := <-n.early
		for _, r := range next {
			r.queue.push(text)
		}
	}
}

// flush stops taking messages and gives those that are queued a last chance.
func (n *Notifier) flush(patience time.Duration) {
	n.mu.Lock()
	receivers := n.receivers
	n.receivers = nil
	n.mu.Unlock()

	for _, r := range receivers {
		close(r.queue)
	}
	deadline := time.After(patience)
	for _, r := range receivers {
		select {
		case <-r.done:
		case <-deadline:
			return
		}
	}
}

// queue holds messages in order. Only one goroutine at a time may push.
type queue chan string

// push makes room by dropping the oldest message, as the newest tells the current state.
func (q queue) push(text string) {
	if len(q) == cap(q) {
		select {
		case <-q:
			deliveries.WithLabelValues(resultDropped).Inc()
		default:
		}
	}
	q <- text
}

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

const (
	resultSent    = "sent"
	resultFailed  = "failed"
	resultDropped = "dropped"
)

var (
	deliveries = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "nodegate_notifications_total",
		Help: "Messages for each receiver that were sent, failed after every attempt, or were dropped from a full queue.",
	}, []string{"result"})
	secretValid = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "nodegate_notification_secret_valid",
		Help: "1 if the notification Secret has been read and every URL in it is valid.",
	})
)

func registerMetrics(registry prometheus.Registerer) error {
	// A series that appears at 1 shows no increase.
	for _, result := range []string{resultSent, resultFailed, resultDropped} {
		deliveries.WithLabelValues(result)
	}
	return cmp.Or(registry.Register(deliveries), registry.Register(secretValid))
}
