package statestore

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/tabled/tabled/log"
)

// Config says where the scopes are kept. Each takes a log or a provider, or is
// left out, and then fails with [ErrNoScope].
type Config struct {
	// Local and Cluster are logs that hold nothing but component state. The
	// store does not own them. A [log.Transactor] is used with transactions.
	Local, Cluster log.Log
	// LocalProvider and ClusterProvider are stores of your own.
	LocalProvider, ClusterProvider Provider

	// Dir is where the views of the logs are kept, so that a restart reads only
	// what is new. If it is empty, they live in memory.
	Dir string

	// MaxBytes, unless zero, limits one component's state in one scope. In a log
	// it counts the encoded records, and the limit is never more than half of a
	// batch, so that any state can replace any other at once. In a provider it
	// counts keys and values.
	MaxBytes int

	// BeforeCommit listeners run in order before each write, once however often
	// it is retried, and may add to its parameters. An error vetoes the write, as
	// a [*table.VetoError].
	BeforeCommit []func(context.Context, Commit) error
	// AfterCommit listeners run in order once the outcome is known, vetoed or
	// not, and before the write returns. A crash after the commit loses the call.
	//
	// Both kinds run on the writing goroutine, outside the store's locks, and
	// may call the store.
	AfterCommit []func(context.Context, Commit)
}

// Store holds the state of all components. It is safe for concurrent use.
type Store struct {
	scopes map[Scope]backend
	before []func(context.Context, Commit) error
	after  []func(context.Context, Commit)
	closed atomic.Bool
}

// backend keeps one scope.
type backend interface {
	get(ctx context.Context, component string) (State, error)
	version(ctx context.Context, component string) (int64, error)
	// fits returns why values could not be a component's state, or nil.
	fits(component string, values map[string]string) error
	apply(ctx context.Context, w *write) (receipt, error)
	components(ctx context.Context) ([]string, error)
	close() error
}

// Open returns a store that has caught up with its logs. It writes nothing. A
// log that holds other data, or state of a newer format, gives [log.ErrFormat].
// ctx bounds the wait, not the store's life.
func Open(ctx context.Context, cfg Config) (*Store, error) {
	if cfg.MaxBytes < 0 {
		return nil, fmt.Errorf("MaxBytes is %d; give a size, or zero for the default", cfg.MaxBytes)
	}
	s := &Store{scopes: map[Scope]backend{}, before: slices.Clone(cfg.BeforeCommit), after: slices.Clone(cfg.AfterCommit)}
	err := s.openScope(ctx, cfg, Local, cfg.Local, cfg.LocalProvider)
	if err == nil {
		err = s.openScope(ctx, cfg, Cluster, cfg.Cluster, cfg.ClusterProvider)
	}
	if err == nil {
		err = s.checkScopes()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Store) openScope(ctx context.Context, cfg Config, scope Scope, lg log.Log, provider Provider) error {
	switch {
	case lg != nil && provider != nil:
		return fmt.Errorf("the %s scope has both a log and a provider; give one", scope)
	case provider != nil:
		s.scopes[scope] = &providerBackend{provider, cfg.MaxBytes}
	case lg != nil:
		dir := cfg.Dir
		if dir != "" {
			dir = filepath.Join(dir, string(scope))
		}
		b, err := openLog(ctx, lg, dir, cfg.MaxBytes)
		if err != nil {
			return fmt.Errorf("open the %s state: %w", scope, err)
		}
		s.scopes[scope] = b
	}
	return nil
}

func (s *Store) checkScopes() error {
	if len(s.scopes) == 0 {
		return errors.New("a state store needs a log or a provider for at least one scope")
	}
	local, _ := s.scopes[Local].(*logBackend)
	cluster, _ := s.scopes[Cluster].(*logBackend)
	if local != nil && cluster != nil && local.info.ID == cluster.info.ID {
		return fmt.Errorf("the local and the cluster scope are both in %q; give each a log of its own", local.info.Name)
	}
	return nil
}

// Close releases the store's views, but not its logs or providers. Later calls
// fail with [log.ErrClosed]. It may be called more than once.
func (s *Store) Close() error {
	s.closed.Store(true)
	var err error
	for _, b := range s.scopes {
		err = errors.Join(err, b.close())
	}
	return err
}

// Component returns the handle of a component. Its name may hold any 1 to 1,024
// bytes; with another, the handle's calls fail.
func (s *Store) Component(name string) *Component { return &Component{s, name} }

// Components returns the sorted names of the components whose state is not
// [Unset]. A provider that is no [Lister] gives [errors.ErrUnsupported].
func (s *Store) Components(ctx context.Context, scope Scope) ([]string, error) {
	b, err := s.backend(scope)
	if err != nil {
		return nil, err
	}
	names, err := b.components(ctx)
	if err != nil {
		return nil, err
	}
	return slices.Sorted(slices.Values(names)), nil
}

func (s *Store) backend(scope Scope) (backend, error) {
	b, ok := s.scopes[scope]
	switch {
	case s.closed.Load():
		return nil, errClosed
	case ok:
		return b, nil
	case scope != Local && scope != Cluster:
		return nil, fmt.Errorf("%w: %.200q; use %q or %q", ErrNoScope, scope, Local, Cluster)
	}
	return nil, fmt.Errorf("%w: the store has no %s log or provider; open it with one", ErrNoScope, scope)
}
