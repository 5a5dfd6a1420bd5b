package backend

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/internal/logio/dirlock"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

const (
	// An idle read looks this often for the mark that a command's write leaves.
	pollInterval = 20 * time.Millisecond
	// It opens the log this often whatever it sees, since only commands leave one.
	heartbeat = time.Second
)

// sharedLog is an embedded log that commands take turns with. It has the first
// turn until its command yields or closes it. After that, each call waits for a
// turn of its own, and a read takes one whenever there may be more to read.
type sharedLog struct {
	dir   *directory
	name  string
	route func(key string, partitions int) int

	life      context.Context // ends at Close
	end       context.CancelCauseFunc
	keepFirst func() bool // keeps a yield from ending the first turn
	wrote     atomic.Bool // in this turn

	mu    chan struct{} // holding it guards the rest
	users int
	open  *embedded.Log // nil between turns
	turn  *dirlock.Turn
	err   error // of closing the log
}

var (
	_ log.Compactor = (*sharedLog)(nil)
	_ log.Sampler   = (*sharedLog)(nil)
)

func newSharedLog(d *directory, name string, open *embedded.Log, turn *dirlock.Turn) *sharedLog {
	l := &sharedLog{dir: d, name: name, route: open.Route, mu: make(chan struct{}, 1), users: 1, open: open, turn: turn}
	l.life, l.end = context.WithCancelCause(context.Background())
	l.keepFirst = context.AfterFunc(d.command.yielded, l.leave)
	d.command.firstTurn.Store(turn)
	return l
}

// inTurn calls fn with the log open.
func inTurn[T any](ctx context.Context, l *sharedLog, fn func(*embedded.Log) (T, error)) (none T, _ error) {
	open, err := l.enter(ctx)
	if err != nil {
		return none, err
	}
	defer l.leave()
	return fn(open)
}

func (l *sharedLog) enter(ctx context.Context) (_ *embedded.Log, err error) {
	select {
	case l.mu <- struct{}{}:
		defer func() { <-l.mu }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if l.life.Err() != nil {
		return nil, log.ErrClosed
	}
	if l.open == nil {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(l.life, func() { cancel(log.ErrClosed) })()
		if l.open, l.turn, err = l.dir.open(ctx, l.name, false); err != nil {
			return nil, err
		}
	}
	l.users++
	return l.open, nil
}

func (l *sharedLog) leave() {
	l.mu <- struct{}{}
	defer func() { <-l.mu }()
	if l.users--; l.users == 0 {
		l.endTurnLocked()
	}
}

func (l *sharedLog) endTurnLocked() {
	if l.open == nil {
		return
	}
	if l.wrote.Swap(false) {
		// The write is stored whatever becomes of these.
		c := l.dir.command
		if err := l.open.CompactDue(c.interrupted); err != nil && c.interrupted.Err() == nil {
			c.warn(err.Error())
		}
		_ = os.Chtimes(l.dir.queue(l.name).File, time.Time{}, time.Now())
	}
	l.err = errors.Join(l.err, l.open.Close())
	l.turn.End()
	l.open, l.turn = nil, nil
}

// lastWrite returns the mark of the last command that wrote.
func (l *sharedLog) lastWrite() time.Time {
	info, err := os.Stat(l.dir.queue(l.name).File)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func (l *sharedLog) Close() error {
	l.end(log.ErrClosed)
	l.keepFirst()
	l.mu <- struct{}{}
	defer func() { <-l.mu }()
	l.endTurnLocked()
	return l.err
}

func (l *sharedLog) Route(key string, partitions int) int { return l.route(key, partitions) }

func (l *sharedLog) Info(ctx context.Context) (log.Info, error) {
	return inTurn(ctx, l, func(open *embedded.Log) (log.Info, error) { return open.Info(ctx) })
}

func (l *sharedLog) End(ctx context.Context) (log.Position, error) {
	return inTurn(ctx, l, func(open *embedded.Log) (log.Position, error) { return open.End(ctx) })
}

func (l *sharedLog) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	return inTurn(ctx, l, func(open *embedded.Log) (log.EventID, error) {
		id, err := open.Append(ctx, partition, records, check)
		if err == nil {
			l.wrote.Store(true)
		}
		return id, err
	})
}

func (l *sharedLog) Compact(ctx context.Context) error {
	_, err := inTurn(ctx, l, func(open *embedded.Log) (none struct{}, _ error) { return none, open.Compact(ctx) })
	return err
}

func (l *sharedLog) Sample(ctx context.Context, from, to log.Position, fn func(int, []log.Record)) (bool, error) {
	return inTurn(ctx, l, func(open *embedded.Log) (bool, error) { return open.Sample(ctx, from, to, fn) })
}

func (l *sharedLog) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) (err error) {
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for {
		var seen time.Time
		from, err = inTurn(ctx, l, func(open *embedded.Log) (log.Position, error) {
			seen = l.lastWrite()
			return l.readTurn(ctx, open, from, partitions, fn)
		})
		if err != nil {
			return err
		}
		for start := time.Now(); l.lastWrite().Equal(seen) && time.Since(start) < heartbeat; {
			select {
			case <-poll.C:
			case <-ctx.Done():
				return ctx.Err()
			case <-l.life.Done():
				return log.ErrClosed
			}
		}
	}
}

// readTurn reads until it has been at the end and the command has yielded. It
// returns where to go on from.
func (l *sharedLog) readTurn(ctx context.Context, open *embedded.Log, from log.Position, partitions []int, fn func(*log.Batch) error) (log.Position, error) {
	info, err := open.Info(ctx)
	if err != nil {
		return from, err
	}
	type mark struct {
		next       log.Offset
		checkpoint string
	}
	var (
		mu     sync.Mutex
		marks  = map[int]mark{}
		behind = map[int]bool{}
		failed error
	)
	for _, partition := range partitions {
		behind[partition] = true
	}
	for partition := 0; partitions == nil && partition < info.Partitions; partition++ {
		behind[partition] = true
	}
	reading, pause := context.WithCancel(ctx)
	defer pause()
	err = open.Read(reading, from, partitions, func(b *log.Batch) error {
		partition, reached, atEnd := b.Partition, mark{b.Next, b.Checkpoint}, b.Next == b.End
		err := fn(b)
		mu.Lock()
		defer mu.Unlock()
		if marks[partition] = reached; failed == nil {
			failed = err
		}
		if atEnd && behind[partition] {
			if delete(behind, partition); len(behind) == 0 {
				context.AfterFunc(l.dir.command.yielded, pause)
			}
		}
		return err
	})
	if failed != nil {
		return from, failed
	} else if ctx.Err() != nil || !errors.Is(err, context.Canceled) {
		return from, err
	}
	next := log.Start(info.ID)
	for partition, m := range marks {
		next = next.With(partition, m.next, m.checkpoint)
	}
	return next, nil
}
