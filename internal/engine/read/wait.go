package read

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tabled/tabled/internal/engine/group"

	"github.com/tabled/tabled/internal/engine/errs"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/log"
)

// firstLoadTimeout is how long a wait for the first load bears an outage.
const firstLoadTimeout = 15 * time.Second

// await waits until done reports true or fails, or the view ends. If ctx ends
// first, the error matches late too.
func (r *Reader) await(ctx context.Context, late error, done func(*Health) (bool, error)) error {
	for {
		changed := r.changed.Next()
		h := r.health.Load()
		if h.Ended != nil {
			return h.Ended
		}
		if ok, err := done(h); ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return h.explain(fmt.Errorf("%w: %w", late, context.Cause(ctx)))
		}
	}
}

// WaitConnected waits until the log has been reached once, or has failed to be.
func (r *Reader) WaitConnected(ctx context.Context) error {
	return r.await(ctx, errs.ErrNotReady, func(h *Health) (bool, error) {
		if !h.Ready && h.Info.ID == "" {
			return false, h.Fault
		}
		return true, nil
	})
}

// WaitReady waits for the first load, but not through a long outage. The view
// itself goes on trying.
func (r *Reader) WaitReady(ctx context.Context) error {
	if h := r.health.Load(); h.Ready && h.Ended == nil {
		return nil
	}
	began := time.Now()
	return r.await(ctx, errs.ErrNotReady, func(h *Health) (bool, error) {
		if !h.Ready && !h.OutageSince.IsZero() && min(time.Since(began), time.Since(h.OutageSince)) > firstLoadTimeout {
			return false, h.Fault
		}
		return h.Ready, nil
	})
}

// WaitWhileFollowing waits until done accepts the state, or the view stops following its log.
func (r *Reader) WaitWhileFollowing(ctx context.Context, done func(*store.State) bool) error {
	return r.await(ctx, errs.ErrNotReady, func(h *Health) (bool, error) {
		following := h.Fault == nil
		return !following || done(h.Generation.State()), nil
	})
}

// awaitState waits for a state that can be trusted, and that done accepts.
func (r *Reader) awaitState(ctx context.Context, done func(*Health, *store.State) (bool, error)) error {
	return r.await(ctx, errs.ErrBehind, func(h *Health) (bool, error) {
		if h.Refusal != nil {
			return false, h.Refusal
		}
		if errors.Is(h.Fault, log.ErrStale) {
			return false, h.Fault // rebuilds are not getting through
		}
		if h.trusted() {
			if ok, err := done(h, h.Generation.State()); ok || err != nil {
				return ok, err
			}
		}
		if h.Stopped {
			return false, h.explain(errs.ErrBehind)
		}
		return false, nil
	})
}

// A wait on a log that forgets its end asks this often whether it has.
const askEndEvery = 200 * time.Millisecond

// WaitFor waits until the view has reached a position.
func (r *Reader) WaitFor(ctx context.Context, position log.Position) error {
	for {
		if h := r.health.Load(); h.Info.ID != "" && !h.Info.ForgetsEnd {
			return r.waitForOffsets(ctx, position)
		}
		brief, cancel := context.WithTimeout(ctx, askEndEvery)
		err := r.waitForOffsets(brief, position)
		cancel()
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if h := r.health.Load(); h.Ready && h.Info.ForgetsEnd {
			if reached, err := r.waitForTrimmed(ctx, position); reached || err != nil {
				return err
			}
		}
	}
}

// waitForTrimmed waits for a position whose offsets the log has forgotten, and
// that no reader will therefore reach. It reports false if there are none.
func (r *Reader) waitForTrimmed(ctx context.Context, position log.Position) (bool, error) {
	asked := time.Now()
	end, err := r.log.End(ctx)
	switch {
	case errors.Is(err, log.ErrUnavailable):
		return false, nil
	case ctx.Err() != nil:
		return false, r.waitForOffsets(ctx, position) // it tells why the view is behind
	case err != nil:
		return false, fmt.Errorf("%w: %w", errs.ErrBehind, err)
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
	if err := r.waitForOffsets(ctx, known); err != nil {
		return false, err
	}
	return true, r.waitForTime(ctx, asked)
}

// waitForTime waits until the view holds all that was acknowledged before t.
func (r *Reader) waitForTime(ctx context.Context, t time.Time) error {
	return r.awaitState(ctx, func(_ *Health, state *store.State) (bool, error) { return !state.AsOf.Before(t), nil })
}

func (r *Reader) waitForOffsets(ctx context.Context, position log.Position) error {
	checked := ""
	return r.awaitState(ctx, func(h *Health, state *store.State) (bool, error) {
		if r.routing.Subset.Reached(state, position) {
			return true, nil
		}
		id := position.LogID()
		if checked == h.Info.ID || (id == "" || id == h.Info.ID) && logio.Partitions(position) <= h.Info.Partitions {
			return false, nil
		}
		// Either the view's idea of the log is out of date, or the position is wrong.
		r.Recheck.Set()
		info, err := r.log.Info(ctx)
		if err != nil {
			return false, fmt.Errorf("%w: %w", errs.ErrBehind, err)
		}
		if id != "" && id != info.ID || logio.Partitions(position) > info.Partitions {
			return false, fmt.Errorf("%w: it is a position of another log, or of an earlier %q", log.ErrStale, info.Name)
		}
		checked = h.Info.ID
		return false, nil
	})
}

// SnapshotAt returns a snapshot that has reached a position, and is not of a
// generation that is known to be stale.
func (r *Reader) SnapshotAt(ctx context.Context, position log.Position) (*store.Snapshot, error) {
	for {
		if err := r.WaitFor(ctx, position); err != nil {
			return nil, err
		}
		if h := r.health.Load(); h.trusted() {
			if snapshot, err := h.Generation.Snapshot(); !errors.Is(err, log.ErrClosed) {
				return snapshot, err
			}
		}
	}
}

// Refresh waits until the view has all that was acknowledged before the call.
// Concurrent calls share a request for the log's end.
func (r *Reader) Refresh(ctx context.Context) error {
	if err := r.WaitReady(ctx); err != nil {
		return err
	}
	answer := new(endAnswer)
	if _, err := r.ends.Do(ctx, answer, group.Request[*endAnswer]{Run: r.askEnd}); err != nil {
		return err
	} else if answer.err != nil {
		return answer.err
	}
	return r.Reach(ctx, answer.end, answer.asked, answer.before)
}

// endAnswer is the log's end, with where the view was when that was asked for.
type endAnswer struct {
	end, before log.Position
	asked       time.Time
	err         error
}

func (r *Reader) askEnd(ctx context.Context, answers []*endAnswer) {
	h := r.health.Load()
	a := endAnswer{asked: time.Now(), before: h.Generation.State().Position}
	if a.end, a.err = r.log.End(ctx); a.err == nil {
		a.err = r.routing.CheckOthers(ctx, a.end, h.Confirmed())
	}
	for _, answer := range answers {
		*answer = a
	}
}

// Reach waits until the view has all that the log had when its end was asked for.
// before is where the view was then, if that is known.
func (r *Reader) Reach(ctx context.Context, end log.Position, asked time.Time, before log.Position) error {
	if err := r.WaitReady(ctx); err != nil {
		return err
	}
	if err := r.WaitFor(ctx, end); err != nil {
		return err
	}
	// Being past the end proves nothing if it has moved backwards or is forgotten, or
	// if the log may have changed in an outage. The reader will then either find that
	// it is stale, or confirm its place.
	h := r.health.Load()
	proven := h.OutageSince.IsZero() || h.Stale != nil
	for partition, offset := range r.routing.Subset.Narrow(end).Offsets() {
		forgotten := offset == log.Offset{} && h.Info.ForgetsEnd
		proven = proven && !forgotten && offset.Compare(before.Offset(partition)) >= 0
	}
	if !proven {
		if err := r.waitForTime(ctx, asked); err != nil {
			return err
		}
	}
	return r.waitForStart(ctx)
}

// waitForStart waits until the view has dropped all that a compacted log has.
func (r *Reader) waitForStart(ctx context.Context) error {
	if info := r.health.Load().Info; info.Uncompacted || info.Start.IsZero() {
		return nil
	}
	info, err := r.log.Info(ctx)
	if err != nil || info.Uncompacted {
		return err
	}
	start := r.routing.Subset.Narrow(info.Start)
	return r.awaitState(ctx, func(h *Health, state *store.State) (bool, error) {
		return state.Start.Covers(start) || h.Info.Uncompacted || h.Info.ID != info.ID, nil
	})
}
