// Package notify tells people what happened, through the receivers that a
// Secret lists. Delivery is best effort: nothing ever waits for it.
package notify

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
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
		if next[t.url] = n.receivers[t.url]; next[t.url] == nil {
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
	receivers := slices.Collect(maps.Values(n.receivers))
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
