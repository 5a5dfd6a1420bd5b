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
			if ok, err := done(c, c.generation.State()); ok || err != nil {
				return ok, err
			}
		}
		if asMappingError(c.trouble).stops() {
			return false, c.explain(ErrBehind)
		}
		return false, nil
	})
}

// A wait on a log that forgets its end asks this often whether it has.
const askEndEvery = 200 * time.Millisecond

func (e *engine) waitFor(ctx context.Context, position log.Position) error {
	for {
		if c := e.condition.Load(); c.info.ID != "" && !c.info.ForgetsEnd {
			return e.waitForOffsets(ctx, position)
		}
		brief, cancel := context.WithTimeout(ctx, askEndEvery)
		err := e.waitForOffsets(brief, position)
		cancel()
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if c := e.condition.Load(); c.ready && c.info.ForgetsEnd {
			if reached, err := e.waitForTrimmed(ctx, position); reached || err != nil {
				return err
			}
		}
	}
}

// waitForTrimmed waits for a position whose offsets the log has forgotten, and
// that no reader will therefore reach. It reports false if there are none.
func (e *engine) waitForTrimmed(ctx context.Context, position log.Position) (bool, error) {
	asked := time.Now()
	end, err := e.log.End(ctx)
	switch {
	case errors.Is(err, log.ErrUnavailable):
		return false, nil
	case ctx.Err() != nil:
		return false, e.waitForOffsets(ctx, position) // it tells why the view is behind
	case err != nil:
		return false, fmt.Errorf("%w: %w", ErrBehind, err)
	}
	known, trimmed := log.Start(position.LogID()), false
	for partition, offset := range position.Offsets() {
		if end.Offset(partition) == (log.Offset{}) && offset != (log.Offset{}) {
			offset, trimmed = log.Offset{}, true
		}
		known = known.With(partition, offset, "")
	}
	if !trimmed {
		return false, nil
	}
	if err := e.waitForOffsets(ctx, known); err != nil {
		return false, err
	}
	return true, e.waitForTime(ctx, asked)
}

// waitForTime waits until the view holds all that was acknowledged before t.
func (e *engine) waitForTime(ctx context.Context, t time.Time) error {
	return e.awaitState(ctx, func(_ *condition, state *store.State) (bool, error) { return !state.AsOf.Before(t), nil })
}

func (e *engine) waitForOffsets(ctx context.Context, position log.Position) error {
	checked := ""
	return e.awaitState(ctx, func(c *condition, state *store.State) (bool, error) {
		if e.subset().reached(state, position) {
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

// snapshotAt returns a snapshot that has reached a position, and is not of a
// generation that is known to be stale.
func (e *engine) snapshotAt(ctx context.Context, position log.Position) (*store.Snapshot, error) {
	for {
		if err := e.waitFor(ctx, position); err != nil {
			return nil, err
		}
		if c := e.condition.Load(); c.stale == nil {
			if snapshot, err := c.generation.Snapshot(); !errors.Is(err, log.ErrClosed) {
				return snapshot, err
			}
		}
	}
}

func (e *engine) refresh(ctx context.Context) error {
	return e.catchUp(ctx, e.log, func(end log.Position) (log.Position, error) { return end, nil })
}

// catchUp waits until the view has reached the present end of lg, in those
// partitions that narrow leaves of it.
func (e *engine) catchUp(ctx context.Context, lg log.Log, narrow func(end log.Position) (log.Position, error)) error {
	if err := e.waitReady(ctx); err != nil {
		return err
	}
	c := e.condition.Load()
	asked, before := time.Now(), c.generation.State().Position
	end, err := lg.End(ctx)
	if err == nil {
		end, err = narrow(end)
	}
	if err == nil {
		err = e.waitFor(ctx, end)
	}
	if err != nil {
		return err
	}
	// Being past the end proves nothing if it has moved backwards or is forgotten.
	// The reader will then either find that it is stale, or confirm its place.
	proven := true
	for partition, offset := range e.subset().narrow(end).Offsets() {
		forgotten := offset == log.Offset{} && e.condition.Load().info.ForgetsEnd
		proven = proven && !forgotten && offset.Compare(before.Offset(partition)) >= 0
	}
	if proven {
		return nil
	}
	return e.waitForTime(ctx, asked)
}
