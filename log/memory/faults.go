package memory

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/log"
)

var (
	errOutage     = fmt.Errorf("%w: a test has set an outage", log.ErrUnavailable)
	errLostAnswer = fmt.Errorf("%w: a test has lost the answer", log.ErrUnknownOutcome)
)

// SetOutage starts or ends an outage. During one, the reads in progress and all new calls
// fail with [log.ErrUnavailable].
func (l *Log) SetOutage(down bool) {
	f := &l.faults
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.down = down; down && f.up != nil {
		f.goDown()
		f.up = nil
	}
}

// LoseNextAnswer makes the next append fail with [log.ErrUnknownOutcome], after storing
// its batch or without.
func (l *Log) LoseNextAnswer(stored bool) {
	l.faults.mu.Lock()
	defer l.faults.mu.Unlock()
	l.faults.lost, l.faults.stored = true, stored
}

// Purge is [Log.Compact], and removes every tombstone too, however young. A view that has
// not read one of them gets [log.ErrStale], and rebuilds.
func (l *Log) Purge(ctx context.Context) error { return l.inner.Compact(logio.WithPurge(ctx)) }

type faults struct {
	mu                 sync.Mutex
	down, lost, stored bool
	up                 context.Context // ends with the next outage
	goDown             context.CancelFunc
}

func (f *faults) takeForAppend() (down, lost, stored bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	lost, f.lost = f.lost, f.lost && f.down
	return f.down, lost, f.stored
}

// run calls fn with a context that an outage ends.
func (f *faults) run(ctx context.Context, fn func(context.Context) error) error {
	f.mu.Lock()
	if f.up == nil && !f.down {
		f.up, f.goDown = context.WithCancel(context.Background())
	}
	up := f.up
	f.mu.Unlock()
	if up == nil {
		return errOutage
	}
	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(up, cancel)()
	err := fn(inner)
	if errors.Is(err, context.Canceled) && ctx.Err() == nil && up.Err() != nil {
		return errOutage
	}
	return err
}

func during[T any](ctx context.Context, f *faults, fn func(context.Context) (T, error)) (result T, err error) {
	err = f.run(ctx, func(ctx context.Context) error {
		result, err = fn(ctx)
		return err
	})
	return result, err
}
