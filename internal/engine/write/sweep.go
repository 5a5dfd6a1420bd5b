package write

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/engine"
	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/errs"
	"github.com/tabled/tabled/internal/engine/expiry"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
)

const (
	// sweepRows bounds the rows that one step of a sweep deletes, in all partitions.
	sweepRows = 20_000
	// After sweepConflicts steps in a row have met a write, a sweep leaves those rows to the next.
	sweepConflicts = 3
	// The sweeper's time may gain or lose one part in clockGain on the monotonic clock.
	clockGain = 10
)

// checkSweepable refuses a log from which no sweeper could remove an overdue row.
func (r *routing) checkSweepable() error {
	if r.Conditional {
		return nil
	}
	return fmt.Errorf("%w: an expired row is removed by a conditional write, and %q takes none; on Kafka, if every consumer of the topic has "+
		"isolation.level=read_committed, set Config.Transactions or add ?transactions=on to the log's URL", log.ErrRefused, r.Name)
}

// Sweep deletes a view's rows once they have been overdue for grace, about once in an
// interval. It retries what fails, and returns only for what no retry can mend.
func (w *Writer) Sweep(ctx context.Context, view *engine.View, every, grace time.Duration) error {
	if m := view.Options.Mapping; m.Map != nil {
		return fmt.Errorf("%w: the view's rows come from mapping %q, so they cannot be deleted by their keys; sweep a view without one", log.ErrRefused, m.Label())
	}
	ctx, release := view.Bound(ctx)
	defer release()
	retry, failing := backoff.Backoff{Min: every, Max: max(every, time.Minute)}, false
	for believed, readAt, delay := view.Now().Round(0), time.Now(), time.Duration(0); backoff.Sleep(ctx, delay) == nil; {
		// A clock that jumps is only slowly believed: ahead, since a tombstone is for good, and back,
		// since its return would then look like a jump ahead. A row must be overdue by both times.
		elapsed, now := time.Since(readAt), view.Now()
		believed, readAt = believed.Add(elapsed), readAt.Add(elapsed)
		believed = believed.Add(min(max(now.Sub(believed), -elapsed/clockGain), elapsed/clockGain))
		err := w.sweepOnce(ctx, view, time.UnixMilli(min(now.UnixMilli(), believed.UnixMilli())).Add(-grace))
		switch {
		case err == nil:
			retry.Reset()
		case ctx.Err() != nil || errors.Is(err, log.ErrClosed) || errors.Is(err, log.ErrRefused) && view.Health().Ready && !view.Health().Info.Conditional:
			return cmp.Or(context.Cause(ctx), err)
		case !failing:
			view.Options.Logger.Warn("cannot remove the expired rows; trying again", "table", view.Health().Info.Name, "cause", causeOf(err))
		}
		// Sweepers that wait for random times seldom meet.
		delay, failing = retry.Next(), err != nil
		delay = delay/2 + rand.N(delay)
	}
	return context.Cause(ctx)
}

// causeOf names an error's kind for a log, since its text may quote a key.
func causeOf(err error) string {
	for _, kind := range []error{log.ErrUnknownOutcome, log.ErrDenied, log.ErrRefused, log.ErrUnavailable, errs.ErrBehind} {
		if errors.Is(err, kind) {
			return kind.Error()
		}
	}
	return "the view or the log has failed"
}

// sweep is one pass over the rows that were overdue at a time.
type sweep struct {
	writer  *Writer
	view    *engine.View
	horizon time.Time
	from    string // the place in the index
}

// sweptBatch is the tombstones for one partition, with the version that each deletes.
type sweptBatch struct {
	Batch
	versions []log.EventID
	size     int
}

func (w *Writer) sweepOnce(ctx context.Context, view *engine.View, horizon time.Time) error {
	if err := view.WaitReady(ctx); err != nil {
		return err
	}
	if view.Health().Info.ID == "" {
		return fmt.Errorf("%w: the view started offline, and has yet to reach it", log.ErrUnavailable)
	}
	s := &sweep{writer: w, view: view, horizon: horizon}
	if err := (&routing{Info: view.Health().Info}).checkSweepable(); err != nil {
		return err
	}
	if batches, _, err := s.take(ctx, log.Position{}, 1); err != nil || len(batches) == 0 {
		return err
	}
	// On Kafka, other consumers may see a tombstone that its check rejects, so few should be.
	if err := view.Refresh(ctx); err != nil {
		return err
	}
	var written log.Position
	for conflicts := 0; ; {
		batches, next, err := s.take(ctx, written, sweepRows)
		if err != nil || len(batches) == 0 {
			return err
		}
		position, err := s.store(ctx, batches)
		if conflicts++; err == nil || errors.Is(err, errs.ErrConflict) && conflicts == sweepConflicts {
			s.from, conflicts = next, 0
		} else if !errors.Is(err, errs.ErrConflict) {
			return err
		}
		written = position
	}
}

// take returns the tombstones of the next overdue rows, and the place after those.
func (s *sweep) take(ctx context.Context, at log.Position, limit int) (batches map[int]*sweptBatch, next string, _ error) {
	if s.view.Health().Generation.State().Expiring == 0 {
		return nil, "", nil
	}
	snapshot, err := s.view.SnapshotAt(ctx, at)
	if err != nil {
		return nil, "", err
	}
	defer snapshot.Close()
	info := s.view.Health().Info
	if _, known := s.view.Routing.OfRows(snapshot.State); s.view.Routing.Subset != nil && !known {
		return nil, "", errSubsetCannotCheck(info.Name)
	}
	batches = map[int]*sweptBatch{}
	for e, err := range s.deletable(ctx, snapshot) {
		if err != nil {
			return nil, "", err
		}
		r := log.Record{Key: slices.Clone(e.Key), Headers: []log.Header{{Key: cell.ExpiredHeader, Value: strconv.AppendInt(nil, e.Deadline, 10)}}}
		b := cmp.Or(batches[e.Version.Partition], &sweptBatch{Batch: Batch{Partition: e.Version.Partition}})
		if b.size += info.Size(r); limit == 0 || len(b.Records) > 0 && b.size > min(info.MaxBatchBytes, maxBatchBytes) {
			return batches, string(e.Place), nil
		}
		b.Records, b.versions, batches[b.Partition], limit = append(b.Records, r), append(b.versions, e.Version), b, limit-1
	}
	return batches, "\xff", nil
}

// deletable leaves out the keys with two sources, which no condition can protect.
func (s *sweep) deletable(ctx context.Context, snapshot *store.Snapshot) iter.Seq2[expiry.Entry, error] {
	return func(yield func(expiry.Entry, error) bool) {
		for e, err := range expiry.Overdue(ctx, snapshot, s.from, s.horizon) {
			var c cell.Cell
			if err == nil && snapshot.State.Contested > 0 {
				c, err = snapshot.Cell(string(e.Key))
			}
			if !c.Contested() && !yield(e, err) {
				return
			}
		}
	}
}

// store appends the batches side by side. Of their errors, a conflict comes last.
func (s *sweep) store(ctx context.Context, batches map[int]*sweptBatch) (written log.Position, err error) {
	r, err := s.writer.route(ctx)
	if err != nil {
		return written, err
	}
	if r.mixed && s.view.Routing.Subset != nil {
		return written, errSubsetCannotCheck(r.Name)
	}
	var appends sync.WaitGroup
	for _, b := range batches {
		appends.Go(func() {
			one := []Batch{b.Batch}
			s.writer.opts.Listeners.around(ctx, one, func() {
				s.writer.append(ctx, r, &one[0], func(ctx context.Context, before log.Position) error { return s.check(ctx, before, b) })
			})
			b.Err, b.Position = one[0].Err, one[0].Position
		})
	}
	appends.Wait()
	for _, b := range batches {
		if written = written.Merge(b.Position); b.Err != nil && (err == nil || errors.Is(err, errs.ErrConflict)) {
			err = b.Err
		}
	}
	return written, err
}

// check passes if, just before the batch, the index still has each of its rows at the
// version that was judged. One scan of the index is far cheaper than reading the rows.
func (s *sweep) check(ctx context.Context, before log.Position, b *sweptBatch) error {
	snapshot, err := s.view.SnapshotAt(ctx, before)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	found, others := 0, 0
	for e, err := range s.deletable(ctx, snapshot) {
		if err != nil {
			return err
		}
		if e.Version == b.versions[found] && bytes.Equal(e.Key, b.Records[found].Key) {
			if found++; found == len(b.versions) {
				return nil
			}
		} else if others++; others > 2*sweepRows {
			break // it is past the rows of this step
		}
	}
	return errs.ErrConflict
}
