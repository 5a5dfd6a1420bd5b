package catalog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// slot is one table's place in a [Local].
type slot struct {
	users int           // calls that hold or await the turn; guarded by Local.mu
	turn  chan struct{} // its holder alone stores to held
	held  atomic.Pointer[opened]
}

// opened is what is open of a table. It is replaced, never changed.
type opened struct {
	log    log.Log
	writer *table.Writer[[]byte]
	// keysDir is where the writer may make its view of keys.
	keysDir string
	view    *table.View[[]byte]
	// borrowed means that this is a shard, whose log and writer are its table's.
	borrowed bool

	mapping table.Mapping // of the table's format, which outlasts its views
	format  io.Closer
	encoder Encoder
	records *table.View[[]byte] // see [Local.recordView]

	failure string // why the last view did not open or load
	outage  error  // if the last turn found the log out of reach
}

func (o *opened) reader() reader { return reader{o.view, o.failure} }

// hasView is false of a view that has failed.
func (o *opened) hasView() bool {
	if o.view == nil {
		return false
	}
	_, err := o.view.Len()
	return err == nil || o.view.Status().State != table.StateFailed
}

func (o *opened) close() (err error) {
	if o.writer != nil && !o.borrowed {
		err = errors.Join(o.writer.Close(), os.RemoveAll(o.keysDir))
	}
	if o.view != nil {
		err = errors.Join(err, o.view.Close())
	}
	if o.records != nil {
		err = errors.Join(err, o.records.Close())
	}
	if o.encoder != nil {
		err = errors.Join(err, o.encoder.Close())
	}
	if o.format != nil {
		err = errors.Join(err, o.format.Close())
	}
	if o.log != nil && !o.borrowed {
		err = errors.Join(err, o.log.Close())
	}
	return err
}

// peek returns what is open of a table, without waiting for a turn.
func (l *Local) peek(name string) *opened {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.slots[name]; s != nil && l.life.Err() == nil {
		return s.held.Load()
	}
	return &opened{}
}

// change waits for a table's turn, and keeps what fn makes of a copy of what is
// open, even if fn fails.
func (l *Local) change(ctx context.Context, name string, fn func(context.Context, *opened) error) (*opened, error) {
	if err := l.checkSlot(name); err != nil {
		return nil, err
	}
	var next opened
	err := l.whileOpen(ctx, func(ctx context.Context) error {
		s := l.enter(name)
		defer l.leave(name, s)
		before := s.held.Load()
		select {
		case s.turn <- struct{}{}:
			defer func() { <-s.turn }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		held := s.held.Load()
		if held != before && held.outage != nil {
			return held.outage // or each in the queue would sit out a timeout of its own
		}
		next = *held
		err := fn(ctx, &next)
		if next.outage = nil; errors.Is(err, log.ErrUnavailable) && ctx.Err() == nil {
			next.outage = err
		}
		s.held.Store(&next)
		return err
	})
	return &next, err
}

func (l *Local) enter(name string) *slot {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.slots[name]
	if s == nil {
		s = &slot{turn: make(chan struct{}, 1)}
		s.held.Store(&opened{})
		l.slots[name] = s
	}
	s.users++
	return s
}

// leave drops an empty slot, so that asking for missing tables costs no memory.
func (l *Local) leave(name string, s *slot) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.users--
	if held := s.held.Load(); s.users == 0 && held.log == nil && held.failure == "" {
		delete(l.slots, name)
	}
}

func (l *Local) withLog(ctx context.Context, name string, forWriting bool) (*opened, error) {
	if held := l.peek(name); held.log != nil {
		return held, nil
	}
	return l.change(ctx, name, func(ctx context.Context, held *opened) error {
		return l.openLog(ctx, name, forWriting, held)
	})
}

func (l *Local) withView(ctx context.Context, name string) (*opened, error) {
	if held := l.peek(name); held.hasView() {
		return held, nil
	}
	return l.change(ctx, name, func(ctx context.Context, held *opened) error {
		err := l.openView(ctx, name, held)
		_, expected := l.opts.Tables[name]
		if errors.Is(err, log.ErrNotFound) && !expected {
			held.failure = ""
		} else if err != nil && ctx.Err() == nil {
			held.failure = err.Error()
		}
		return err
	})
}

func (l *Local) openLog(ctx context.Context, name string, forWriting bool, held *opened) error {
	if held.log != nil {
		return nil
	} else if isShard(name) {
		return l.borrowLog(ctx, name, held)
	}
	lg, err := l.backend.Open(ctx, name, forWriting)
	if err != nil {
		return err
	}
	held.log, held.failure, held.keysDir = lg, "", filepath.Join(os.TempDir(), "tabled-keys-"+rand.Text())
	view := l.viewOf(name)
	held.writer = table.NewWriter(lg, table.Bytes(), table.WriterOptions{
		PartitionRefresh: view.PartitionRefresh, Partitioner: view.Partitioner, Dir: held.keysDir, AnyEncoding: view.AnyEncoding,
	})
	return nil
}

func (l *Local) openView(ctx context.Context, name string, held *opened) error {
	if held.hasView() {
		return nil
	}
	if failed := held.view; failed != nil {
		held.view, held.failure = nil, failed.Status().Error
		_ = failed.Close() // a disk that fails will fail the next view too, which reports it
	}
	if err := l.openLog(ctx, name, false, held); err != nil {
		return err
	}
	view, err := l.startView(ctx, name, held)
	if err == nil && l.opts.Snapshots.To != nil {
		l.calls.Go(func() { l.opts.Snapshots.run(l.life, name, view, l.opts.Views.Logger) })
	}
	if held.view = view; err == nil {
		l.startSweeper(name, held)
	}
	return err
}

func (l *Local) log(ctx context.Context, name string, forWriting bool) (log.Log, error) {
	held, err := l.withLog(ctx, name, forWriting)
	if err != nil {
		return nil, err
	}
	return held.log, nil
}

func (l *Local) view(ctx context.Context, name string) (*table.View[[]byte], error) {
	if l.opts.Sharded && !isShard(name) {
		return nil, fmt.Errorf("%w: this write needs a view of all of %q, and a fleet has only shards; send it to a daemon that holds the whole table", log.ErrRefused, name)
	}
	held, err := l.withView(ctx, name)
	if err != nil {
		return nil, err
	}
	return held.view, nil
}
