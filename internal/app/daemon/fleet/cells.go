package fleet

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/log"
)

// maxGetBytes bounds the rows of one get of several keys.
const maxGetBytes = 64 << 20

var errTooMuch = fmt.Errorf("%w: the rows have more than %d bytes; ask for fewer keys at a time", log.ErrTooLarge, maxGetBytes)

// lastDeadline is the end of the year 9999, past which a time has no standard text.
const lastDeadline = 253402300799999

// recordOfCell copies a cell's winning source.
func (h holder) recordOfCell(key []byte, c cell.Cell, now func() time.Time) record {
	s := c.Source()
	r := record{Key: bytes.Clone(key), Version: s.ID, Time: s.Time.UnixMilli(), Deleted: !c.Live(), Overdue: c.OverdueAt(now), Expired: c.Expired()}
	if h.req.Bare || !r.shows() {
		return r
	}
	if r.LogKey, r.Deadline = bytes.Clone(s.LogKey), min(c.Deadline(), lastDeadline); s.Failed {
		r.Unreadable = new(string(s.Value))
	} else {
		r.Value = bytes.Clone(s.Value)
	}
	for _, header := range s.Headers {
		r.Headers = append(r.Headers, [2][]byte{[]byte(header.Key), bytes.Clone(header.Value)})
	}
	return r
}

// get tells all that the shard has of some keys. The caller judges what is absent.
func (h holder) get() error {
	snapshot, err := h.Engine.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	fr, now, size := &frame{Head: headOf(h.ShardView, snapshot.State)}, h.Engine.Moment(), 0
	for _, key := range h.req.Keys {
		c, err := snapshot.Cell(string(key))
		if err != nil {
			return err
		} else if c == nil {
			continue
		}
		r := h.recordOfCell(key, c, now)
		if fr.Records, size = append(fr.Records, r), size+r.size(); size > maxGetBytes && len(fr.Records) > 1 {
			return errTooMuch
		}
	}
	return h.last(fr, nil)
}

func (h holder) scan(ctx context.Context) error {
	snapshot, err := h.Engine.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	keys, now := h.req.keys(), h.Engine.Moment()
	bounds := store.Prefix(keys.Prefix)
	if bounds.From, bounds.Reverse = max(bounds.From, keys.From), keys.Reverse; keys.To != "" && (bounds.To == "" || keys.To < bounds.To) {
		bounds.To = keys.To
	}
	read := func(space store.Space) iter.Seq2[record, error] {
		return func(yield func(record, error) bool) {
			for entry, err := range snapshot.Scan(ctx, space, bounds) {
				if err != nil {
					yield(record{}, err)
				} else if r := h.recordOfCell(entry.Key, entry.Value, now); (h.req.Hidden || r.shows()) && !yield(r, nil) {
					return
				}
			}
		}
	}
	records := read(store.Rows)
	if h.req.Hidden {
		records = merge([]iter.Seq2[record, error]{records, read(store.Tombstones)}, keys.Reverse)
	}
	return h.stream(func() *frame { return &frame{Head: headOf(h.ShardView, snapshot.State)} }, records)
}
