package apply

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/keyshape"
	"github.com/tabled/tabled/internal/engine/store"
)

// KeyFills holds the fills that a view's mapping applies. The zero value has none.
type KeyFills struct{ current atomic.Pointer[logFills] }

type logFills struct {
	logID string
	fills keyshape.Fills
}

func (k *KeyFills) get() keyshape.Fills {
	if k != nil {
		if current := k.current.Load(); current != nil {
			return current.fills
		}
	}
	return nil
}

func (k *KeyFills) set(logID string, fills keyshape.Fills) {
	if k != nil {
		k.current.Store(&logFills{logID, fills})
	}
}

// keepFor drops what was learnt from another log.
func (k *KeyFills) keepFor(logID string) {
	if k.get() != nil && k.current.Load().logID != logID {
		k.set(logID, nil)
	}
}

// learn takes up the fills that a state calls for. If they are new, the state's rows are
// under the wrong keys.
func (k *KeyFills) learn(state *store.State) error {
	fills, changed := k.get().Learn(state.Keys.Shapes)
	if state.Keys.Fills = fills; !changed {
		return nil
	}
	k.set(state.Position.LogID(), fills)
	return &RebuildError{errors.New("the log's keys have gained a part with a default")}
}

// Shapes returns the stage that tells whether rows live under keys of an outdated shape.
// It costs nothing until the log has shown a second shape.
func Shapes(fills *KeyFills) Stage {
	return Stage{
		Start: func(ctx context.Context, g *store.Generation, loaded bool) error {
			if !loaded || len(g.State().Keys.Shapes) < 2 {
				return nil
			}
			c := Begin(g)
			if err := c.judgeShapes(ctx, true); err != nil {
				return err
			}
			return c.Txn.Commit(c.After)
		},
		Apply: func(ctx context.Context, c *Commit) error {
			if len(c.After.Keys.Shapes) < 2 {
				return nil
			} else if err := fills.learn(c.After); err != nil {
				return err
			}
			return c.judgeShapes(ctx, len(c.Before.Keys.Shapes) < 2)
		},
	}
}

// judgeShapes counts the rows of each shape, afresh or by the commit's changes.
func (c *Commit) judgeShapes(ctx context.Context, afresh bool) error {
	keys := &c.After.Keys
	keys.Shapes = slices.Clone(keys.Shapes)
	count := func(row cell.Cell, n int64) {
		if row.Live() {
			if use := keys.Shapes.Find(row.KeyShape()); use != nil {
				use.Rows += n
			}
		}
	}
	if afresh {
		for entry, err := range c.Txn.Scan(ctx, store.Rows, store.Bounds{}) {
			if err != nil {
				return err
			}
			count(entry.Value, 1)
		}
	} else {
		for change := range c.Changes {
			count(change.Old, -1)
			count(change.New, 1)
		}
	}
	keys.Conflict = ""
	if conflict, found := keys.Shapes.Conflict(); found {
		keys.Conflict = conflict.Problem() + "; " + conflict.Cure()
	}
	return nil
}
