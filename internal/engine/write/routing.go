package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tabled/tabled/internal/engine"
	"github.com/tabled/tabled/internal/engine/route"

	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/internal/logio/framing"
	"github.com/tabled/tabled/internal/logio/partitioner"
	"github.com/tabled/tabled/log"
)

// endTimeout bounds a writer's look at the log's end, if it has an earlier one to
// go by. One partition without a leader must not hold up writes to the others.
const endTimeout = time.Second

// routing is what a writer knows of its log, and how it chooses a key's partition.
// It is replaced, never changed.
type routing struct {
	log.Info
	infoExpires time.Time
	end         log.Position
	// partitioner places every key, or if mixed only those that the log lacks.
	partitioner log.Partitioner
	mixed       bool
	expires     time.Time
	evidence    uint64 // the version that it rests on
	encoding    framing.Encoding
}

func (r *routing) partition(key string) int { return r.partitioner.Partition(key, r.Partitions) }

// placesAlike reports whether a write under r lands where one under other did.
func (r *routing) placesAlike(other *routing) bool {
	return !r.mixed && !other.mixed && r.ID == other.ID && r.Partitions == other.Partitions && r.partitioner.Name == other.partitioner.Name
}

// serves reports whether r places every key, and no view has learnt more since.
func (w *Writer) serves(r *routing) bool {
	return r != nil && !r.mixed && r.evidence == w.peers.Evidence.Version.Load()
}

func (w *Writer) trusts(r *routing, now time.Time) bool { return w.serves(r) && now.Before(r.expires) }

// route returns the routing for a write that starts now.
func (w *Writer) route(ctx context.Context) (*routing, error) {
	called, last := time.Now(), w.last.Load()
	if w.trusts(last, called) {
		return last, nil
	}
	if last == nil || !last.mixed { // one look serves all who wait for it
		select {
		case w.looking <- struct{}{}:
			defer func() { <-w.looking }()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if last = w.last.Load(); w.trusts(last, called) {
			return last, nil
		}
	}
	began := time.Now()
	look, canFallBack := ctx, w.serves(last) && began.Before(last.infoExpires)
	if canFallBack {
		var cancel context.CancelFunc
		look, cancel = context.WithTimeout(ctx, endTimeout)
		defer cancel()
	}
	end, err := w.log.End(look)
	if canFallBack && ctx.Err() == nil && (errors.Is(err, log.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded)) {
		kept := *last
		kept.expires = last.infoExpires
		w.last.Store(&kept)
		return &kept, nil
	} else if err != nil {
		return nil, err
	}
	return w.routeAt(ctx, end, began, nil)
}

// routeAt returns the routing of a log whose end was asked for at a given time.
// view, unless nil, is one more that may know of it.
func (w *Writer) routeAt(ctx context.Context, end log.Position, asked time.Time, view *engine.View) (_ *routing, err error) {
	if err := partitioner.Check(w.opts.Partitioner); err != nil {
		return nil, fmt.Errorf("%w: %w", log.ErrRefused, err)
	}
	r, last, took := &routing{end: end, evidence: w.peers.Evidence.Version.Load()}, w.last.Load(), time.Since(asked)
	renewal := last != nil && last.ID == end.LogID() && last.Partitions == logio.Partitions(end)
	if renewal && asked.Before(last.infoExpires) {
		r.Info, r.infoExpires = last.Info, last.infoExpires
	} else {
		if r.Info, err = w.log.Info(ctx); err != nil {
			return nil, err
		}
		// A topic that changed between the two calls is routed as its end has it.
		r.Partitions, r.infoExpires = logio.Partitions(end), asked.Add(cmp.Or(w.opts.PartitionRefresh, engine.DefaultPartitionRefresh))
	}
	auto := partitioner.IsAuto(w.opts.Partitioner)
	explaining, err := w.peers.Explaining(ctx, w.candidates, auto, end, view)
	switch r.mixed = explaining == 0; {
	case err != nil:
		return nil, err
	case !r.mixed:
		r.partitioner = w.candidates.First(explaining)
	case auto:
		r.partitioner = w.peers.Evidence.Newest()
	default:
		r.partitioner = w.candidates[0]
	}
	if renewal { // the first read is far larger than the later ones
		took = time.Since(asked)
	}
	r.encoding = w.encodingAt(ctx, end)
	trust := route.TrustFactor * took
	if r.Partitions == 1 || !auto {
		trust = max(trust, route.MinTrust)
	}
	r.expires = asked.Add(min(trust, r.infoExpires.Sub(asked)))
	w.last.Store(r)
	return r, nil
}
