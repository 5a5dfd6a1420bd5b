package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
)

// TransientError is a failure that a later attempt may not meet. It never
// leaves the package: giving up turns it into log.ErrUnavailable.
type TransientError struct {
	Cause       error
	Unreachable bool   // no broker at all answered
	Cure        string // empty for the usual one
}

func (e *TransientError) Error() string { return e.Cause.Error() }

// Transient returns a [TransientError] with the usual cure.
func Transient(format string, args ...any) error {
	return &TransientError{Cause: fmt.Errorf(format, args...)}
}

// AsTransient returns nil unless err is a [TransientError].
func AsTransient(err error) *TransientError {
	t, _ := errors.AsType[*TransientError](err)
	return t
}

// GiveUp returns the error for a caller who is out of time.
func (e *TransientError) GiveUp() error {
	cure := "check the brokers' health and their advertised.listeners, and try again"
	if e.Unreachable {
		cure = "check the address, and that Kafka is running and listens there"
	}
	return fmt.Errorf("%w: %w; %s", log.ErrUnavailable, e.Cause, cmp.Or(e.Cure, cure))
}

// MaxPause is the longest wait between two attempts.
const MaxPause = 200 * time.Millisecond

// NewBackoff returns what spaces the attempts of one call.
func NewBackoff() backoff.Backoff { return backoff.Backoff{Min: 2 * time.Millisecond, Max: MaxPause} }

// RetryUntil calls try until it succeeds, fails for good, or is out of time.
func RetryUntil(ctx context.Context, outOfTime func(last *TransientError, elapsed time.Duration) bool, try func(context.Context) error) error {
	for start, wait := time.Now(), NewBackoff(); ; {
		err := try(ctx)
		t := AsTransient(err)
		if t == nil {
			return err
		}
		if outOfTime(t, time.Since(start)) {
			return t.GiveUp()
		}
		if wait.Wait(ctx) != nil {
			return ctx.Err()
		}
	}
}

// Retry is [RetryUntil] the configured timeout.
func (p *Pool) Retry(ctx context.Context, try func(context.Context) error) error {
	return RetryUntil(ctx, func(last *TransientError, elapsed time.Duration) bool {
		// A cluster that has never answered is more likely mistyped than restarting.
		return elapsed >= p.cfg.Timeout || last.Unreachable && !p.everReached()
	}, try)
}
