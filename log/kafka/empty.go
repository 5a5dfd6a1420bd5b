package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka/internal/wire"
)

// emptyFetches is a series of fetches that gave nothing below a partition's end.
//
// Either the cleaner has removed all that was there, or the broker cannot read it
// just now, as from a slow storage tier. No number of fetches tells which, so the
// feed stays where it is until the broker shows that no record remains.
type emptyFetches struct {
	since  time.Time // zero if there is no such series
	asked  bool      // the broker was asked for its first record
	skipTo int64     // the next empty fetch may move the feed here
}

// examineEmpty decides what becomes of the feeds whose fetches are empty, and
// backs off if no other has records.
func (r *fetcher) examineEmpty(ctx context.Context) error {
	var pause time.Duration
	flowing := false
	for _, f := range r.asked {
		flowing = flowing || f.hadData
		if f.empty.since.IsZero() {
			continue
		}
		if r.layout.fromFollower(f.partition) { // only a leader tells what records remain
			return wire.Transient("the follower of partition %d of topic %q gives no records", f.partition, r.layout.topic)
		}
		if !f.empty.asked {
			first, err := r.log.listOffsets(ctx, r.layout, []int{f.partition}, firstRecord)
			if err != nil {
				return err
			}
			f.empty.asked, f.empty.skipTo = true, min(first[f.partition], f.stableEnd)
		}
		switch waited := time.Since(f.empty.since); {
		case f.empty.skipTo > f.next:
		case waited < r.log.cfg.Timeout:
			pause = min(time.Millisecond+waited/4, wire.MaxPause)
		case r.log.cfg.SkipEmptyTail:
			f.empty.skipTo = f.stableEnd
		default:
			return inPartition(r.layout.topic, f.partition, fmt.Errorf("%w: the broker gives no records at offset %d, though the partition ends at %d; "+
				"if its storage is slow, wait; if compaction has emptied the end, write any record there, "+
				"or set Config.SkipEmptyTail, or add ?skip-empty-tail=on to the log's URL", log.ErrUnavailable, f.next, f.stableEnd))
		}
	}
	if pause == 0 || flowing {
		return nil
	}
	return backoff.Sleep(ctx, pause)
}
