package catalog

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/statestore"
)

// DefaultStateTable holds the cluster's component state when nothing says otherwise.
const DefaultStateTable = "tabled-state"

const (
	localStateTable = "state"
	// stateViewsDir is beside the tables' views, under a name that no table has.
	stateViewsDir = "@state"
)

// IsStateTable reports whether a table holds component state, given the one that
// was chosen for it. Other processes may use the default all the same. Such a
// table takes no format, and is written only through [States].
func IsStateTable(name, chosen string) bool { return name == DefaultStateTable || name == chosen }

// ErrFormatOfState returns the error for a format that is given to such a table.
func ErrFormatOfState(name string) error {
	return fmt.Errorf("%q holds component state, and takes no format; drop the format for this table", name)
}

func (l *Local) refuseStateTable(name string) error {
	if !IsStateTable(name, l.opts.StateTable) {
		return nil
	}
	return fmt.Errorf("%w: %q holds component state, which a plain write would corrupt; use `tabled state`, or the routes under /v1/state", log.ErrRefused, name)
}

// States implements [Catalog].
func (l *Local) States(scope statestore.Scope) States {
	if s := l.states[scope]; s != nil {
		return s
	}
	return &states{scope: scope}
}

// states is one scope, whose store it opens when that is first needed.
type states struct {
	home  *Local // has the scope's table; nil if there is no such scope
	scope statestore.Scope
	table string

	turn  chan struct{} // holding it guards store
	store *statestore.Store
}

func newStates(home *Local, scope statestore.Scope, table string) *states {
	return &states{home: home, scope: scope, table: table, turn: make(chan struct{}, 1)}
}

// errNoState means that the scope's table is yet to be made by its first write.
var errNoState = errors.New("no state")

func (s *states) open(ctx context.Context, forWriting bool) (store *statestore.Store, err error) {
	if s.home == nil {
		return nil, fmt.Errorf("%w: %.40q; use local or cluster", statestore.ErrNoScope, s.scope)
	}
	err = s.home.whileOpen(ctx, func(ctx context.Context) error {
		store, err = s.load(ctx, forWriting)
		return err
	})
	return store, err
}

func (s *states) load(ctx context.Context, forWriting bool) (*statestore.Store, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if s.store != nil {
		return s.store, nil
	}
	lg, err := s.home.log(ctx, s.table, forWriting)
	switch {
	case errors.Is(err, log.ErrNotFound) && s.home.backend.MakesOnWrite():
		return nil, errNoState
	case errors.Is(err, log.ErrNotFound):
		return nil, fmt.Errorf("%w: the cluster's state has no table; make it with `tabled create %s`", log.ErrNotFound, s.table)
	case err != nil:
		return nil, err
	}
	cfg := statestore.Config{Local: lg}
	if s.scope == statestore.Cluster {
		cfg = statestore.Config{Cluster: lg}
	}
	root := s.home.opts.Views.Dir
	if root == "" {
		s.store, err = statestore.Open(ctx, cfg)
		return s.store, err
	}
	err = s.home.openStored(ctx, storedView{root, filepath.Join(stateViewsDir, string(s.scope))}, func(dir string) (err error) {
		cfg.Dir = filepath.Dir(dir)
		s.store, err = statestore.Open(ctx, cfg)
		return err
	})
	return s.store, err
}

func (s *states) close() error {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if s.store == nil {
		return nil
	}
	return s.store.Close()
}

func (s *states) Components(ctx context.Context) ([]string, error) {
	store, err := s.open(ctx, false)
	if errors.Is(err, errNoState) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return store.Components(ctx, s.scope)
}

func (s *states) Get(ctx context.Context, component string) (statestore.State, error) {
	store, err := s.open(ctx, false)
	if errors.Is(err, errNoState) {
		return statestore.State{Version: statestore.Unset, Values: map[string]string{}}, nil
	} else if err != nil {
		return statestore.State{}, err
	}
	return store.Component(component).Get(ctx, s.scope)
}

func (s *states) Write(ctx context.Context, component string, w StateWrite) (int64, error) {
	store, err := s.open(ctx, true)
	if err != nil {
		return statestore.Unset, err
	}
	switch c := store.Component(component); {
	case w.Op == statestore.OpSet && w.IfVersion == nil:
		return c.Set(ctx, s.scope, w.Values)
	case w.Op == statestore.OpSet:
		return c.Replace(ctx, s.scope, *w.IfVersion, w.Values)
	case w.Op == statestore.OpPatch && w.IfVersion == nil:
		return c.Patch(ctx, s.scope, w.Patch)
	case w.Op == statestore.OpPatch:
		return c.PatchIf(ctx, s.scope, *w.IfVersion, w.Patch)
	case w.Op == statestore.OpRemove && w.IfVersion == nil:
		return statestore.Unset, c.Remove(ctx, s.scope)
	case w.Op == statestore.OpRemove:
		return statestore.Unset, c.RemoveIf(ctx, s.scope, *w.IfVersion)
	}
	return statestore.Unset, fmt.Errorf("%w: %.40q is no kind of write", log.ErrRefused, w.Op)
}
