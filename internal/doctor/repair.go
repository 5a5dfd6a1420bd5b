package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tabled/tabled/internal/cell"
	"github.com/tabled/tabled/log"
)

// maxPendingBytes bounds the tombstones that wait, over all partitions.
const maxPendingBytes = 8 << 20

var errRewritten = errors.New("a key was written meanwhile")

// obstacle returns why older sources cannot be deleted safely, and the cure, or "".
func (e *examination) obstacle() string {
	switch {
	case len(e.hanging) > 0:
		return "an open transaction hides the latest records; end it first"
	case e.inspection.MayReplaceTimes:
		return "the broker may put its own time on a tombstone, which would then delete the row; " +
			"set the topic's message.timestamp.type to CreateTime, and grant DescribeConfigs so that this can be seen"
	case !e.info.Conditional:
		return "only a conditional write is sure not to delete what was written a moment before; add ?transactions=on to the log's address"
	}
	return ""
}

// deleteOlderSources writes a tombstone over each older source, and returns how
// many it wrote. A tombstone takes the time of the record that it replaces, so
// it loses to the same winner, and no row changes.
func (e *examination) deleteOlderSources(ctx context.Context) (int64, error) {
	if obstacle := e.obstacle(); obstacle != "" {
		return 0, fmt.Errorf("%w: nothing was deleted, since %s", log.ErrRefused, obstacle)
	}
	erasers := make([]eraser, e.info.Partitions)
	for p := range erasers {
		erasers[p] = eraser{log: e.Log, partition: p, position: e.census.position, rewritten: map[string]bool{}}
	}
	batchBytes := min(e.info.MaxBatchBytes, maxPendingBytes/len(erasers))
	err := e.census.each(ctx, func(key []byte, row cell.Cell) error {
		for _, s := range olderSources(row) {
			r, tombstone := &erasers[s.ID.Partition], log.Record{Key: append([]byte{}, key...), Time: s.Time}
			size := e.info.Size(tombstone)
			if r.pendingBytes+size > batchBytes {
				if err := r.flush(ctx); err != nil {
					return err
				}
			}
			r.pending, r.pendingBytes = append(r.pending, tombstone), r.pendingBytes+size
		}
		return nil
	})
	var deleted int64
	for p := range erasers {
		if err == nil {
			err = erasers[p].flush(ctx)
		}
		deleted += erasers[p].deleted
	}
	return deleted, err
}

// eraser writes the tombstones of one partition, but none for a key that was
// written there after the census: that record may be the winner now.
type eraser struct {
	log       log.Log
	partition int
	position  log.Position    // how far rewritten is known
	rewritten map[string]bool // keys with a record after the census

	pending      []log.Record
	pendingBytes int
	deleted      int64
}

func (r *eraser) flush(ctx context.Context) error {
	isRewritten := func(tombstone log.Record) bool { return r.rewritten[string(tombstone.Key)] }
	// Each failed check takes a key out, so this ends.
	for len(r.pending) > 0 {
		// Catching up first keeps the check short, and its failures rare.
		end, err := r.log.End(ctx)
		if err == nil {
			err = r.catchUp(ctx, end)
		}
		if err != nil {
			return err
		}
		if r.pending = slices.DeleteFunc(r.pending, isRewritten); len(r.pending) == 0 {
			break
		}
		_, err = r.log.Append(ctx, r.partition, r.pending, func(ctx context.Context, before log.Position) error {
			if err := r.catchUp(ctx, before); err != nil {
				return err
			}
			if slices.ContainsFunc(r.pending, isRewritten) {
				return errRewritten
			}
			return nil
		})
		if err == nil {
			r.deleted, r.pending = r.deleted+int64(len(r.pending)), nil
		} else if !errors.Is(err, errRewritten) {
			return err
		}
	}
	r.pendingBytes = 0
	return nil
}

func (r *eraser) catchUp(ctx context.Context, to log.Position) (err error) {
	if r.position.Offset(r.partition).Compare(to.Offset(r.partition)) >= 0 {
		return nil
	}
	r.position, err = readTo(ctx, r.log, r.position, to, []int{r.partition}, func(b *log.Batch) error {
		for _, record := range b.Records {
			// Keys go in order, so those before the pending ones are done with. This
			// leaves out the eraser's own tombstones too.
			if record.Key != nil && bytes.Compare(record.Key, r.pending[0].Key) >= 0 {
				r.rewritten[string(record.Key)] = true
			}
		}
		return nil
	})
	return err
}
