package table

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tabled/tabled/internal/store"
	"github.com/tabled/tabled/log"
)

// await waits until done reports true or fails, or the view ends. If ctx ends
// first, the error matches late too.
func (e *engine) await(ctx context.Context, late error, done func(*condition) (bool, error)) error {
	for {
		changed := e.changed.next()
		c := e.condition.Load()
		if c.ended != nil {
			return c.ended
		}
		if ok, err := done(c); ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return c.explain(fmt.Errorf("%w: %w", late, context.Cause(ctx)))
		}
	}
}

func (e *engine) waitReady(ctx context.Context) error {
	return e.await(ctx, ErrNotReady, func(c *condition) (bool, error) { return c.ready, nil })
}

// awaitState waits for a state that can be trusted, and that done accepts.
func (e *engine) awaitState(ctx context.Context, done func(*condition, *store.State) (bool, error)) error {
	return e.await(ctx, ErrBehind, func(c *condition) (bool, error) {
		if errors.Is(c.trouble, log.ErrStale) {
			return false, c.trouble // rebuilds are not getting through
		}
		if c.ready && c.stale == nil && c.generation.Err() == nil {
			return done(c, c.generation.State())
		}
		return false, nil
	})
}

func (e *engine) waitFor(ctx context.Context, position log.Position) error {
	checked := ""
	return e.awaitState(ctx, func(c *condition, state *store.State) (bool, error) {
		if state.Position.Covers(position) {
			return true, nil
		}
		id := position.LogID()
		if checked == c.info.ID || (id == "" || id == c.info.ID) && hasPartitions(c.info, position) {
			return false, nil
		}
		// Either the view's idea of the log is out of date, or the position is wrong.
		nudge(e.checkLog)
		info, err := e.log.Info(ctx)
		if err != nil {
			return false, fmt.Errorf("%w: %w", ErrBehind, err)
		}
		if id != "" && id != info.ID || !hasPartitions(info, position) {
			return false, fmt.Errorf("%w: it is a position of another log, or of an earlier %q", log.ErrStale, info.Name)
		}
		checked = c.info.ID
		return false, nil
	})
}

func hasPartitions(info log.Info, position log.Position) bool {
	for partition := range position.Offsets() {
		if partition >= info.Partitions {
			return false
		}
	}
	return true
}

func (e *engine) refresh(ctx context.Context) error {
	if err := e.waitReady(ctx); err != nil {
		return err
	}
	started, before := time.Now(), e.condition.Load().generation.State().Position
	end, err := e.log.End(ctx)
	if err != nil {
		return err
	}
	if err := e.waitFor(ctx, end); err != nil || end.Covers(before) {
		return err
	}
	// The end has moved backwards, so being past it proves nothing. The reader
	// will either find that it is stale, or confirm its place.
	return e.awaitState(ctx, func(_ *condition, state *store.State) (bool, error) {
		return !state.AsOf.Before(started), nil
	})
}
