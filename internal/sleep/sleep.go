// Package sleep waits for a time or a signal, and stops when a context ends.
package sleep

import (
	"context"
	"time"
)

// For returns after d, or with the context's error if that ends first.
func For(ctx context.Context, d time.Duration) error { return Until(ctx, nil, d) }

// Until is [For], cut short when wake receives.
func Until(ctx context.Context, wake <-chan struct{}, limit time.Duration) error {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(limit):
	}
	return context.Cause(ctx)
}

// Signal wakes one receiver. What is sent before it wakes counts as one.
type Signal chan struct{}

// NewSignal returns a Signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
