// Package lease gives named leases on a table, for locks and for electing a leader.
//
//	leases, err := lease.Open(ctx, lg, lease.Options{})
//	defer leases.Close()
//	l, err := leases.Acquire(ctx, "billing", hostname)
//	defer l.Release(ctx)
//	work(l.Context(), l.Token())
//
// A lease is a row with a deadline. It is taken when the row is absent, and renewed in the
// background. No two holders find their contexts live at once, as long as the hosts' clocks
// differ by no more than [Options.MaxSkew].
//
// A process can still be paused between checking its context and acting. Whatever it acts on
// must therefore refuse a [Token] that is lower than one that it has seen.
package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// The errors of a lease.
var (
	// ErrHeld means that another holder has the lease.
	ErrHeld = errors.New("the lease is held")
	// ErrLost is the cause that a lease's context ends with, unless the lease was released.
	ErrLost = errors.New("the lease is lost")
)

const (
	defaultTTL     = 30 * time.Second
	defaultMaxSkew = time.Second
	// A holder renews this many times in a TTL.
	renewals = 3
)

// Options configure a [Table]. The zero value works.
type Options struct {
	// TTL is how long a lease lasts without a renewal, and so about how long a dead holder
	// keeps it. Zero means 30 seconds. On Kafka, a writer that is killed blocks its
	// partition for up to 20 seconds, and on Pulsar one that is paused does for up to a
	// minute. Leases with a shorter TTL then lapse.
	TTL time.Duration
	// MaxSkew is the most that two hosts' clocks differ by. A holder's context ends this long
	// before the deadline. Zero means one second. It must be less than half the TTL.
	MaxSkew time.Duration
}

// Table is the leases in one log, which should hold nothing else. It is safe for concurrent use.
type Table struct {
	opts   Options
	view   *table.View[[]byte]
	writer *table.Writer[[]byte]

	life  context.Context
	end   context.CancelCauseFunc
	mu    sync.Mutex // orders the start of a task with Close
	tasks sync.WaitGroup
}

// Open loads the leases of a log. Close the table, and then the log, which it does not own.
// On Kafka it always uses transactions, so any other consumer of the topic must read only
// committed records.
func Open(ctx context.Context, lg log.Log, opts Options) (*Table, error) {
	opts.TTL, opts.MaxSkew = cmp.Or(opts.TTL, defaultTTL), cmp.Or(opts.MaxSkew, defaultMaxSkew)
	if opts.MaxSkew < 0 || opts.TTL <= 2*opts.MaxSkew {
		return nil, fmt.Errorf("the TTL is %v and the clock skew %v; give a TTL of more than twice the skew, and neither negative", opts.TTL, opts.MaxSkew)
	}
	lg, err := logio.Transactional(ctx, lg)
	if err != nil {
		return nil, err
	}
	view, err := table.Open(ctx, lg, table.Bytes(), table.Options{})
	if err != nil {
		return nil, err
	}
	t := &Table{opts: opts, view: view, writer: table.NewWriter(lg, table.Bytes(), table.WriterOptions{})}
	t.life, t.end = context.WithCancelCause(context.WithoutCancel(ctx))
	// The sweep only gives space back, so its end is no fault of any lease.
	t.tasks.Go(func() { _ = t.writer.Sweep(t.life, view, table.SweepOptions{Every: opts.TTL, Grace: opts.TTL}) })
	return t, nil
}

// Close ends the contexts of the leases that are held. It does not release them, so others
// wait for their deadlines.
func (t *Table) Close() error {
	t.mu.Lock()
	t.end(fmt.Errorf("%w: its table is %w", ErrLost, log.ErrClosed))
	t.mu.Unlock()
	t.tasks.Wait()
	return t.view.Close()
}

// Acquire waits until it has a lease, and retries through outages. holder is any text that
// tells observers who has it. ctx bounds the wait, and not the lease.
func (t *Table) Acquire(ctx context.Context, name, holder string) (*Lease, error) {
	for retry := t.backoff(); ; {
		l, err := t.TryAcquire(ctx, name, holder)
		switch {
		case errors.Is(err, ErrHeld):
			err = t.awaitFree(ctx, name)
		case isPassing(err):
			if cause := retry.Wait(ctx); cause != nil {
				return nil, fmt.Errorf("%w: %w", cause, err)
			}
		default:
			return l, err
		}
		if err != nil && !isPassing(err) {
			return nil, err
		}
	}
}

func (t *Table) backoff() backoff.Backoff {
	return backoff.Backoff{Min: 20 * time.Millisecond, Max: t.opts.TTL / 10}
}

func isPassing(err error) bool {
	return errors.Is(err, log.ErrUnavailable) || errors.Is(err, log.ErrUnknownOutcome) || errors.Is(err, table.ErrBehind) || errors.Is(err, log.ErrStale)
}

func (t *Table) awaitFree(ctx context.Context, name string) error {
	for h, err := range t.Observe(ctx, name) {
		if err != nil || !h.Held {
			return err
		}
	}
	return nil
}

// TryAcquire is [Table.Acquire] without the wait. It fails with [ErrHeld].
func (t *Table) TryAcquire(ctx context.Context, name, holder string) (*Lease, error) {
	var row table.Row[[]byte]
	sent := time.Now()
	_, err := t.writer.PutIf(ctx, t.view, name, stored{Holder: holder}.encode(), table.IfAbsent(), table.Deadline(sent.Add(t.opts.TTL)), table.Returning(&row))
	if errors.Is(err, table.ErrConflict) {
		return nil, fmt.Errorf("%w: %.200q", ErrHeld, name)
	} else if err != nil {
		return nil, err
	}
	l := &Lease{table: t, name: name, holder: holder, token: Token(row.Version), ctx: newTimed(t.life, t.safeUntil(sent)), stopped: make(chan struct{})}
	t.mu.Lock()
	defer t.mu.Unlock()
	if l.ctx.Err() != nil {
		return nil, fmt.Errorf("%w: taking the lease outlasted it: %w", log.ErrUnavailable, context.Cause(l.ctx))
	}
	t.tasks.Go(func() { l.keepRenewing(sent) })
	return l, nil
}

// safeUntil returns how long a holder may count on a write. The row's deadline is cut to a
// whole millisecond.
func (t *Table) safeUntil(sent time.Time) time.Time {
	return sent.Add(t.opts.TTL - t.opts.MaxSkew - time.Millisecond)
}

// Lease is a lease that was acquired. It is safe for concurrent use.
type Lease struct {
	table        *Table
	name, holder string
	token        Token
	ctx          *timed
	stopped      chan struct{} // closed when it is no longer renewed
}

// Context returns a context that ends before anyone else can acquire the lease. Its Err
// reads the clock, so it is right even just after the process was paused. A context that is
// derived from it learns of that a moment later, so ask this one before you act.
func (l *Lease) Context() context.Context { return l.ctx }

// Token returns the lease's fencing token.
func (l *Lease) Token() Token { return l.token }

// Release ends the lease's context, and then frees the lease for others. After an error they
// wait for its deadline. It does nothing to a lease that another has taken.
func (l *Lease) Release(ctx context.Context) error {
	l.ctx.cancel(context.Canceled)
	<-l.stopped
	if err := l.rewrite(ctx, time.Time{}); !errors.Is(err, ErrLost) {
		return err
	}
	return nil
}

func (l *Lease) keepRenewing(renewed time.Time) {
	defer close(l.stopped)
	interval, retry := l.table.opts.TTL/renewals, l.table.backoff()
	for delay := time.Until(renewed.Add(interval)); backoff.Sleep(l.ctx, delay) == nil; {
		sent := time.Now()
		switch err := l.rewrite(l.ctx, sent.Add(l.table.opts.TTL)); {
		case err == nil:
			l.ctx.extend(l.table.safeUntil(sent))
			retry.Reset()
			delay = time.Until(sent.Add(interval))
		case errors.Is(err, ErrLost):
			l.ctx.cancel(err)
		default: // an unknown outcome extends nothing
			delay = retry.Next()
		}
	}
}

// rewrite gives the row a deadline, or with the zero time deletes it, if it is still this lease's.
func (l *Lease) rewrite(ctx context.Context, deadline time.Time) error {
	t := l.table
	for {
		if err := t.view.Refresh(ctx); err != nil {
			return err
		}
		h, version, err := t.read(l.name)
		switch {
		case err != nil:
			return err
		case !h.Held || h.Token != l.token:
			return fmt.Errorf("%w: its deadline has passed, or its row was changed", ErrLost)
		case deadline.IsZero():
			_, err = t.writer.DeleteIf(ctx, t.view, l.name, table.IfVersion(version))
		default:
			_, err = t.writer.PutIf(ctx, t.view, l.name, stored{Holder: l.holder, Token: &l.token}.encode(), table.IfVersion(version), table.Deadline(deadline))
		}
		if !errors.Is(err, table.ErrConflict) { // which an earlier write of unknown outcome may cause
			return err
		}
	}
}
