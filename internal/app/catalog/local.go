package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/logio/dirlock"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

// Backend is a place that holds logs by name. [Local] gives it only valid
// names, and makes one call at a time for each. Calls for different names may
// overlap.
type Backend interface {
	// Names returns the names of the logs, in any order.
	Names(ctx context.Context) ([]string, error)
	// Create makes a log, or fails with [log.ErrExists].
	Create(ctx context.Context, name string, opts CreateOptions) error
	// Open opens a log, or fails with [log.ErrNotFound]. A backend may make a
	// missing log only if forWriting is set.
	Open(ctx context.Context, name string, forWriting bool) (log.Log, error)
	// MakesOnWrite reports whether Open does make one.
	MakesOnWrite() bool
	// CompactAdvice says how to get a log compacted that is no [log.Compactor].
	CompactAdvice(name string) string
	// Close is called after every log is closed.
	Close() error
}

// Options configure a [Local].
type Options struct {
	// Views are the options of every view. Each persists under Views.Dir, in a
	// directory for its table and shape. If that is empty, views are temporary.
	Views View
	// Tables are the tables that are expected to exist, each with options that
	// stand in for Views. An empty Dir there means the usual directory.
	Tables map[string]View
	// StateTable is the table that holds the cluster's component state.
	StateTable string
	// LocalState, unless nil, holds this node's. The catalog owns it.
	LocalState Backend
	// Brief is for a process that ends soon. Others then wait for its stored views,
	// until [Local.Yield] or Close.
	Brief bool
	// Sweep deletes the expired rows of each open view, where the log allows that.
	Sweep bool
	// Seeds, unless nil, gives more seeds for the view of a table.
	Seeds func(name string) []table.Seed
	// Snapshots is the schedule of every view's snapshots.
	Snapshots Schedule
	// Sharded is for a host of a fleet. A write then opens no view of a whole table.
	Sharded bool
}

// Local is a [Catalog] whose views run in this process. It opens each log and
// each view once, when it is first needed. What fails to open or to load is
// tried afresh by the next call, and no table waits for another.
type Local struct {
	backend Backend
	opts    Options
	states  map[statestore.Scope]*states
	shards  sync.Map // of seededShard, by the name of its slot

	life  context.Context // ends at Close
	end   context.CancelFunc
	calls sync.WaitGroup // those that Close interrupts and waits for
	close func() error

	mu          sync.Mutex // never held while waiting
	tempDir     string
	slots       map[string]*slot
	compactions map[string]LogStats
	turns       []*dirlock.Turn // of stored views
	yielded     bool
}

// NewLocal returns the catalog of a backend, which it then owns.
func NewLocal(backend Backend, opts Options) *Local {
	l := &Local{backend: backend, opts: opts, slots: map[string]*slot{}, compactions: map[string]LogStats{}}
	l.life, l.end = context.WithCancel(context.Background())
	l.close = sync.OnceValue(l.release)
	l.states = map[statestore.Scope]*states{statestore.Cluster: newStates(l, statestore.Cluster, opts.StateTable)}
	if opts.LocalState != nil {
		l.states[statestore.Local] = newStates(NewLocal(opts.LocalState, Options{}), statestore.Local, localStateTable)
	}
	return l
}

// Tables implements [Catalog].
func (l *Local) Tables(ctx context.Context) (names []string, err error) {
	err = l.whileOpen(ctx, func(ctx context.Context) error {
		names, err = l.backend.Names(ctx)
		return err
	})
	slices.Sort(names)
	return names, err
}

// Statuses implements [Catalog].
func (l *Local) Statuses(context.Context) (map[string]table.Status, error) {
	l.mu.Lock()
	slots := maps.Clone(l.slots)
	l.mu.Unlock()
	statuses := map[string]table.Status{}
	for name, s := range slots {
		if held := s.held.Load(); held.view != nil {
			statuses[name] = held.reader().status()
		} else if held.failure != "" {
			statuses[name] = table.Status{Name: name, State: table.StateFailed, Error: held.failure, Partitions: []table.PartitionStatus{}}
		}
	}
	return statuses, nil
}

// Create implements [Catalog].
func (l *Local) Create(ctx context.Context, name string, opts CreateOptions) error {
	_, err := l.change(ctx, name, func(ctx context.Context, held *opened) error {
		if held.log != nil {
			return fmt.Errorf("%w: %q", log.ErrExists, name)
		}
		return l.backend.Create(ctx, name, opts)
	})
	return err
}

// Reader implements [Catalog].
func (l *Local) Reader(ctx context.Context, name string) (Reader, error) {
	held, err := l.withView(ctx, name)
	if err != nil {
		return nil, err
	}
	return l.WithKeyFormat(name, held.reader()), nil
}

// Compact implements [Catalog].
func (l *Local) Compact(ctx context.Context, name string) error {
	lg, err := l.log(ctx, name, false)
	if err != nil {
		return err
	}
	if compactor, ok := lg.(log.Compactor); ok {
		start := time.Now()
		err := compactor.Compact(ctx)
		l.countCompaction(name, time.Since(start), err)
		return err
	}
	return fmt.Errorf("%w: %q cannot be compacted on demand: %s", errors.ErrUnsupported, name, l.backend.CompactAdvice(name))
}

// Close implements [Catalog]. It interrupts what is being opened, and may be
// called more than once.
func (l *Local) Close() error { return l.close() }

func (l *Local) release() error {
	l.mu.Lock()
	l.end()
	l.mu.Unlock()
	l.calls.Wait()

	var errs []error
	for _, s := range l.states {
		if s.home != l {
			s.home.end()
		}
		if errs = append(errs, s.close()); s.home != l {
			errs = append(errs, s.home.Close())
		}
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(l.slots))) { // shards before their table's log
		errs = append(errs, l.slots[name].held.Load().close())
	}
	if l.Yield(); l.tempDir != "" {
		errs = append(errs, os.RemoveAll(l.tempDir))
	}
	return errors.Join(append(errs, l.backend.Close())...)
}

// whileOpen calls fn with a context that Close ends, and has Close wait for it.
func (l *Local) whileOpen(ctx context.Context, fn func(context.Context) error) error {
	l.mu.Lock()
	if l.life.Err() != nil {
		l.mu.Unlock()
		return log.ErrClosed
	}
	l.calls.Add(1)
	l.mu.Unlock()
	defer l.calls.Done()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(l.life, func() { cancel(log.ErrClosed) })()
	err := fn(ctx)
	if l.life.Err() != nil && errors.Is(err, context.Canceled) {
		return log.ErrClosed
	}
	return err
}
