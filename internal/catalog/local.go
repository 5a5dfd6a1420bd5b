package catalog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/statestore"
	"github.com/tabled/tabled/table"
)

// Backend is a place that holds logs by name. [Local] gives it only valid
// names, and makes one call at a time.
type Backend interface {
	// Names returns the names of the logs, in any order.
	Names(ctx context.Context) ([]string, error)
	// Create makes a log, or fails with [log.ErrExists].
	Create(ctx context.Context, name string, opts log.CreateOptions) error
	// Open opens a log, or fails with [log.ErrNotFound]. A backend may make a
	// missing log only if forWriting is set.
	Open(ctx context.Context, name string, forWriting bool) (log.Log, error)
	// MakesOnWrite reports whether Open does make one.
	MakesOnWrite() bool
	// CompactAdvice says how to get a log compacted that is no [log.Compacter].
	CompactAdvice(name string) string
	// Close is called after every log is closed.
	Close() error
}

// Options configure a [Local].
type Options struct {
	// Views are the options of every view. Each persists under Views.Dir, in a
	// directory of its table's name. If that is empty, views are temporary.
	Views table.Options
	// StateTable is the table that holds the cluster's component state.
	StateTable string
	// LocalState, unless nil, holds this node's. The catalog owns it.
	LocalState Backend
}

// Local is a [Catalog] whose views run in this process. It opens each log and
// each view once, when it is first needed.
type Local struct {
	backend Backend
	opts    Options
	states  map[statestore.Scope]*states

	mu      sync.Mutex
	closed  bool
	tempDir string
	logs    map[string]log.Log
	views   map[string]*table.View[[]byte]
}

// NewLocal returns the catalog of a backend, which it then owns.
func NewLocal(backend Backend, opts Options) *Local {
	l := &Local{backend: backend, opts: opts, logs: map[string]log.Log{}, views: map[string]*table.View[[]byte]{}}
	l.states = map[statestore.Scope]*states{statestore.Cluster: newStates(l, statestore.Cluster, opts.StateTable)}
	if opts.LocalState != nil {
		l.states[statestore.Local] = newStates(NewLocal(opts.LocalState, Options{}), statestore.Local, localStateTable)
	}
	return l
}

// Tables implements [Catalog].
func (l *Local) Tables(ctx context.Context) ([]string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, log.ErrClosed
	}
	names, err := l.backend.Names(ctx)
	slices.Sort(names)
	return names, err
}

// Statuses implements [Catalog].
func (l *Local) Statuses(context.Context) (map[string]table.Status, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	statuses := map[string]table.Status{}
	for name, view := range l.views {
		statuses[name] = view.Status()
	}
	return statuses, nil
}

// Create implements [Catalog].
func (l *Local) Create(ctx context.Context, name string, opts log.CreateOptions) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.admitLocked(name); err != nil {
		return err
	}
	if l.logs[name] != nil {
		return fmt.Errorf("%w: %q", log.ErrExists, name)
	}
	return l.backend.Create(ctx, name, opts)
}

// Reader implements [Catalog].
func (l *Local) Reader(ctx context.Context, name string) (Reader, error) {
	view, err := l.view(ctx, name)
	if err != nil {
		return nil, err
	}
	return reader{view}, nil
}

func (l *Local) view(ctx context.Context, name string) (*table.View[[]byte], error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lg, err := l.logLocked(ctx, name, false)
	if err != nil {
		return nil, err
	}
	if view := l.views[name]; view != nil {
		return view, nil
	}
	root, err := l.viewRootLocked()
	if err != nil {
		return nil, err
	}
	opts := l.opts.Views
	opts.Dir = filepath.Join(root, name)
	view, err := table.Start(ctx, lg, table.Bytes(), opts)
	if err != nil {
		return nil, err
	}
	l.views[name] = view
	return view, nil
}

// Writer implements [Catalog].
func (l *Local) Writer(ctx context.Context, name string) (Writer, error) {
	lg, err := l.log(ctx, name, true)
	if err != nil {
		return nil, err
	}
	return writer{table.NewWriter(lg, table.Bytes(), table.WriterOptions{}), l, name}, nil
}

// Compact implements [Catalog].
func (l *Local) Compact(ctx context.Context, name string) error {
	lg, err := l.log(ctx, name, false)
	if err != nil {
		return err
	}
	if compacter, ok := lg.(log.Compacter); ok {
		return compacter.Compact(ctx)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return fmt.Errorf("%q cannot be compacted on demand: %s", name, l.backend.CompactAdvice(name))
}

// Close implements [Catalog]. It may be called more than once.
func (l *Local) Close() error {
	var errs []error
	for _, s := range l.states {
		if errs = append(errs, s.close()); s.home != l {
			errs = append(errs, s.home.Close())
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil
	}
	l.closed = true
	for _, view := range l.views {
		errs = append(errs, view.Close())
	}
	for _, lg := range l.logs {
		errs = append(errs, lg.Close())
	}
	if l.tempDir != "" {
		errs = append(errs, os.RemoveAll(l.tempDir))
	}
	return errors.Join(append(errs, l.backend.Close())...)
}

func (l *Local) admitLocked(name string) error {
	if l.closed {
		return log.ErrClosed
	}
	return CheckName(name)
}

func (l *Local) log(ctx context.Context, name string, forWriting bool) (log.Log, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.logLocked(ctx, name, forWriting)
}

func (l *Local) logLocked(ctx context.Context, name string, forWriting bool) (log.Log, error) {
	if err := l.admitLocked(name); err != nil {
		return nil, err
	}
	if lg := l.logs[name]; lg != nil {
		return lg, nil
	}
	lg, err := l.backend.Open(ctx, name, forWriting)
	if err != nil {
		return nil, err
	}
	l.logs[name] = lg
	return lg, nil
}

// viewRootLocked puts even temporary views on disk, since a table may be larger
// than memory.
func (l *Local) viewRootLocked() (string, error) {
	if l.opts.Views.Dir != "" {
		return l.opts.Views.Dir, nil
	}
	if l.tempDir == "" {
		dir, err := os.MkdirTemp("", "tabled-")
		if err != nil {
			return "", fmt.Errorf("make temporary state: %w; name a directory with --state", err)
		}
		l.tempDir = dir
	}
	return l.tempDir, nil
}

type writer struct {
	*table.Writer[[]byte]
	catalog *Local
	name    string
}

func (w writer) PatchIf(ctx context.Context, patch table.Patch[[]byte], conditions map[string]table.Condition) (log.Position, error) {
	view, err := w.catalog.view(ctx, w.name)
	if err != nil {
		return log.Position{}, err
	}
	return w.Writer.PatchIf(ctx, view, patch, conditions)
}

func (w writer) Pipeline(ctx context.Context) Pipeline { return w.Writer.Pipeline(ctx) }
