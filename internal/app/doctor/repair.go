package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// maxPendingBytes bounds the tombstones that wait, over all partitions.
const maxPendingBytes = 8 << 20

var errRewritten = errors.New("a key was written meanwhile")

// obstacle returns why older sources cannot be deleted safely, and the cure, or "".
func (e *examination) obstacle() string {
	switch {
	case len(e.hanging) > 0:
		return "an open transaction hides the latest records; end it first"
	case e.census.rowless[truncate].count+e.census.rowless[stop].count+e.census.rowless[nullKey].count > 0 && e.Mapping.Map != nil:
		return "the format stops at a record, so the rows are not known; put that right first"
	case e.Mapping.Map == nil && e.census.format() != "" && e.mixedShapes():
		return "keys of several shapes may be one row, which a tombstone for one of them would delete; give the table's format"
	case e.inspection.MayReplaceTimes:
		return "the broker may put its own time on a tombstone, which would then delete the row; " +
			"set the topic's message.timestamp.type to CreateTime, and grant DescribeConfigs so that this can be seen"
	case !e.info.Conditional:
		return "only a conditional write is sure not to delete what was written a moment before; add ?transactions=on to the log's address"
	}
	return ""
}

// whyStuck explains the rows that the repair must leave, with the cure.
func (c *census) whyStuck() string {
	return fmt.Sprintf("no tombstone can remove the older source of %s, such as %s: it would follow the live record in its partition and so delete the row, "+
		"or the log key alone does not name the row. Instead, %s", plural(c.stuck.count, "key"), &c.stuck, freshTopic)
}

// tombstones returns a tombstone for each older source that can go without a
// change to the row, and whether any other is left.
func (c *census) tombstones(ctx context.Context, r *row) (safe []tombstone, stuck bool, err error) {
	winner := r.winner()
	for _, s := range c.older(r) {
		// In one partition the later offset wins, whatever its time and log key.
		if s.ID.Partition == winner.ID.Partition && winner.Value != nil && c.retiring == nil {
			stuck = true
			continue
		}
		// The tombstone becomes the row's latest record in its partition. With the
		// time of the one that is so now, it wins and loses as that one does.
		record := log.Record{Key: s.LogKey, Time: r.latestIn(s.ID.Partition).Time}
		if c.retiring != nil { // to a view it is a row of its own, and must not pass for the newest key
			record.Time = time.UnixMilli(max(s.Time.UnixMilli()-1, 1))
		}
		mapped, err := mapRecord(ctx, filled(c.mapping, c.fills), record)
		switch {
		case isTransient(ctx, err):
			return nil, false, err
		case err != nil || mapped.Err != nil || mapped.Value != nil || mapped.Key == nil || !bytes.Equal(mapped.Key, r.key):
			stuck = true
		default:
			record.Key = append([]byte{}, record.Key...)
			safe = append(safe, tombstone{row: string(r.key), partition: s.ID.Partition, record: record})
		}
	}
	return safe, stuck, nil
}

// tombstone deletes one older source of a row.
type tombstone struct {
	row       string
	partition int
	record    log.Record
}

// deleteOlderSources writes the tombstones that are safe, and returns how many.
func (e *examination) deleteOlderSources(ctx context.Context) (int64, error) {
	if conflict, found := e.census.keyShapes.Conflict(); found {
		return e.retire(ctx, conflict)
	}
	obstacle := e.obstacle()
	if e.census.erasable == 0 {
		obstacle = e.census.whyStuck()
	}
	if obstacle != "" {
		return 0, errNothingDeleted(obstacle)
	}
	return e.erase(ctx)
}

func errNothingDeleted(why string) error {
	return fmt.Errorf("%w: nothing was deleted, since %s", log.ErrRefused, why)
}

func (e *examination) erase(ctx context.Context) (int64, error) {
	erasers := make([]eraser, e.info.Partitions)
	for p := range erasers {
		erasers[p] = eraser{log: e.Log, mapping: e.Mapping, partition: p, position: e.census.position, rewritten: map[string]bool{}}
	}
	batchBytes := min(e.info.MaxBatchBytes, maxPendingBytes/len(erasers))
	err := e.census.each(ctx, func(row *row) error {
		safe, _, err := e.census.tombstones(ctx, row)
		for _, t := range safe {
			r, size := &erasers[t.partition], e.info.Size(t.record)
			if r.pendingBytes+size > batchBytes {
				if err := r.flush(ctx); err != nil {
					return err
				}
			}
			r.pending, r.pendingBytes = append(r.pending, t), r.pendingBytes+size
		}
		return err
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

// eraser writes the tombstones of one partition, but none for a row that was
// written there after the census, under any log key: that record may be the
// winner now.
type eraser struct {
	log       log.Log
	mapping   table.Mapping
	partition int
	position  log.Position    // how far rewritten is known
	rewritten map[string]bool // rows with a record after the census

	pending      []tombstone
	pendingBytes int
	deleted      int64
}

func (r *eraser) flush(ctx context.Context) error {
	isRewritten := func(t tombstone) bool { return r.rewritten[t.row] }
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
		records := make([]log.Record, len(r.pending))
		for i, t := range r.pending {
			records[i] = t.record
		}
		_, err = r.log.Append(ctx, r.partition, records, func(ctx context.Context, before log.Position) error {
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
	r.position, err = logio.ReadTo(ctx, r.log, r.position, to, []int{r.partition}, func(b *log.Batch) error {
		for _, record := range b.Records {
			mapped, err := mapRecord(ctx, r.mapping, record)
			if err != nil {
				return fmt.Errorf("map the record at %v: %w", log.EventID{Partition: r.partition, Offset: record.Offset}, err)
			}
			// Rows go in order, so those before the pending ones are done with. This
			// leaves out the eraser's own tombstones too.
			if mapped.Key != nil && string(mapped.Key) >= r.pending[0].row {
				r.rewritten[string(mapped.Key)] = true
			}
		}
		return nil
	})
	return err
}
