// Package backoff spaces the retries of something that keeps failing.
package backoff

import (
	"context"
	"time"
)

// Backoff is a delay that doubles from Min to Max. It is for one goroutine.
type Backoff struct {
	Min, Max time.Duration
	last     time.Duration
}

// Next returns the delay before the next retry.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.Min), b.Max)
	return b.last
}

// Reset makes the next delay Min again.
func (b *Backoff) Reset() { b.last = 0 }

// Wait sleeps for the next delay.
func (b *Backoff) Wait(ctx context.Context) error { return Sleep(ctx, b.Next()) }

// Sleep waits for a time, or returns the cause of ctx's ending first.
func Sleep(ctx context.Context, delay time.Duration) error {
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
