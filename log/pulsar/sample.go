package pulsar

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

const (
	// A sample reads about sampleBytes at each of samplePlaces, which the partitions share.
	sampleBytes  = 256 << 10
	samplePlaces = 64
	// newestEntries is how many at each partition's end a sample includes.
	newestEntries = 16
	samplers      = 8
)

// Sample implements [log.Sampler]. It reads about 16 MiB at the most, or more where
// entries are large or partitions many.
func (l *Log) Sample(ctx context.Context, from, to log.Position, fn func(partition int, records []log.Record)) (whole bool, err error) {
	ctx, done, err := l.enter(ctx)
	if err != nil {
		return false, err
	}
	defer done()
	top, err := l.describe(ctx)
	if err != nil {
		return false, err
	}
	places := max(samplePlaces/len(top.topics), 2)
	var skipped atomic.Bool
	err = l.eachPartition(ctx, top, samplers, func(ctx context.Context, n int, p partition) error {
		s := sampler{partition: p, skipped: &skipped, at: wire.IDBefore(from.Offset(n)), last: wire.IDBefore(to.Offset(n)), visit: func(records []log.Record) { fn(n, records) }}
		if s.last == wire.None && from.IsZero() {
			s.last = wire.Latest // the compacted view may still have keys
		}
		return l.retryRead(ctx, func(bool) (bool, error) { return false, s.sample(ctx, places) })
	})
	return err == nil && !skipped.Load(), err
}

// sampler reads some of a partition's entries after at, and up to last.
type sampler struct {
	partition
	at, last wire.ID
	raw      wire.ID // the start of the raw log
	visit    func([]log.Record)
	skipped  *atomic.Bool // set if entries may have been left out
}

// sample reads the oldest entries, then some at evenly spaced IDs, and then the newest.
// No client is told where ledgers end, so the spacing is by ledger, and within the last.
func (s *sampler) sample(ctx context.Context, places int) (err error) {
	if !s.at.Before(s.last) {
		return nil
	}
	if s.raw, err = s.rawStart(ctx); err != nil {
		return err
	}
	if s.last == wire.Latest { // with no end to go by, nobody could read the rest later
		return s.scan(ctx, s.at, math.MaxInt)
	}
	if err = s.scan(ctx, s.at, sampleBytes*places/2); err != nil || !s.at.Before(s.last) {
		return err
	}
	s.skipped.Store(true)
	first, steps := s.at, int64(max(places/4, 1))
	for i := int64(1); i <= steps && err == nil; i++ {
		err = s.scan(ctx, wire.ID{Ledger: first.Ledger + (s.last.Ledger-first.Ledger)*i/steps}, sampleBytes)
	}
	for i := int64(1); i < steps && err == nil; i++ {
		err = s.scan(ctx, wire.ID{Ledger: s.last.Ledger, Entry: s.last.Entry * i / steps}, sampleBytes)
	}
	if err != nil {
		return err
	}
	return s.scan(ctx, wire.ID{Ledger: s.last.Ledger, Entry: max(s.last.Entry+1-newestEntries, 0)}, math.MaxInt)
}

// scan reads some bytes from an ID on, or from where the last scan ended. Like a view, it
// takes from the compacted view, which lacks tombstones, only what the raw log no longer has.
func (s *sampler) scan(ctx context.Context, start wire.ID, bytes int) error {
	if start.Before(s.at) {
		start = s.at
	}
	for _, compacted := range []bool{true, false} {
		if bytes <= 0 || !s.at.Before(s.last) || compacted && !start.Before(s.raw) {
			continue
		}
		err := s.walk(ctx, source{start: start, compacted: compacted}, func(e *wire.Entry) (bool, error) {
			if compacted && !e.ID.Before(s.raw) {
				return false, nil
			}
			if !s.at.Before(e.ID) {
				return true, nil
			}
			records, err := s.records(e)
			for i := range records {
				bytes -= recordOverhead + len(records[i].Key) + len(records[i].Value)
			}
			s.at = e.ID
			s.visit(records)
			return bytes > 0 && e.ID.Before(s.last), err
		})
		if err != nil {
			return err
		}
	}
	if bytes > 0 {
		s.at = s.last
	}
	return nil
}
