package pulsar

import (
	"context"
	"errors"
	"hash/maphash"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

var errFolded = errors.New("the fold is complete")

// fold is what a partition's compacted view must hold: each live key's latest record.
type fold struct {
	partition
	number   int
	position log.Position
	end      log.Offset
	// latest is by a hash of the key, whose seeds no producer can know.
	latest     map[[2]uint64]log.Offset
	seeds      [2]maphash.Seed
	unverified bool // some of it was read from an unverified ledger

	// A tombstone that is dated ahead of the clock hides what other partitions are yet to get
	// for its key, so cold starts must meet it. With keepsEarly, early has the place before each.
	keepsEarly bool
	early      map[[2]uint64]log.Offset
}

func newFold(p partition, number int) *fold {
	return &fold{
		partition: p, number: number, latest: map[[2]uint64]log.Offset{}, early: map[[2]uint64]log.Offset{},
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
	}
}

func (f *fold) hash(key []byte) [2]uint64 {
	return [2]uint64{maphash.Bytes(f.seeds[0], key), maphash.Bytes(f.seeds[1], key)}
}

// extend reads on through a place, or to the log's end if that comes first.
func (f *fold) extend(ctx context.Context, through wire.ID) error {
	if !wire.IDBefore(f.end).Before(through) {
		return nil
	}
	began := time.Now()
	err := f.read(ctx, f.position, []int{f.number}, func(b *log.Batch) error {
		if through.Before(wire.IDBefore(b.Next)) {
			return errFolded
		}
		now := time.Now()
		for i := range b.Records {
			f.apply(&b.Records[i], now)
		}
		f.position, f.end, f.unverified = f.position.With(f.number, b.Next, b.Checkpoint), b.Next, b.Unverified
		if b.AsOf.After(began) || wire.IDBefore(b.Next) == through {
			return errFolded
		}
		return nil
	})
	if errors.Is(err, errFolded) {
		return nil
	}
	return err
}

func (f *fold) apply(r *log.Record, now time.Time) {
	if r.Key == nil {
		return
	}
	key := f.hash(r.Key)
	if delete(f.early, key); r.Value != nil {
		f.latest[key] = r.Offset
	} else if delete(f.latest, key); f.keepsEarly && r.Time.After(now) {
		f.early[key] = f.end
	}
}

// usableEnd returns how far the compacted view may stand in for the raw log.
func (f *fold) usableEnd() log.Offset {
	end := f.end
	for _, before := range f.early {
		if before.Compare(end) < 0 {
			end = before
		}
	}
	return end
}

// compare returns the compacted view's seal up to an offset, and how many keys it has wrong or lacks.
func (f *fold) compare(ctx context.Context, upTo log.Offset) (sum uint64, differing int, err error) {
	err = f.retryRead(ctx, func(bool) (bool, error) {
		var seen seal
		matching, others := 0, 0
		sum = 0
		err := f.walkRecords(ctx, wholeCompactedView, wire.IDBefore(f.end).Next(), func(e *wire.Entry, records []log.Record) error {
			if seen.add(e, records); e.End().Compare(upTo) <= 0 {
				sum = seen.sum
			}
			for i := range records {
				r := &records[i]
				switch want, live := f.latest[f.hash(r.Key)]; {
				case r.Key == nil, r.Value == nil && !live: // they change no row
				case live && want == r.Offset:
					matching++
				default:
					others++
				}
			}
			return nil
		})
		differing = max(len(f.latest)-matching, others)
		return false, err
	})
	return sum, differing, err
}

func (f *fold) hasRowBefore(start wire.ID) bool {
	for _, offset := range f.latest {
		if wire.IDBefore(offset.Next()).Before(start) {
			return true
		}
	}
	return false
}
