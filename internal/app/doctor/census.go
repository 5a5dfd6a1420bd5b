package doctor

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/extsort"
	"github.com/tabled/tabled/internal/engine/keyshape"
	"github.com/tabled/tabled/internal/engine/sniff"
	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

const (
	sortBudget  = 32 << 20
	maxExamples = 3
	// The flags that read a table are found from maxPolled records.
	maxPolled = 2000
)

// census is a log folded as a view folds it, with a [note] in place of each value.
type census struct {
	mapping table.Mapping
	fills   keyshape.Fills
	// retiring, unless nil, makes this the census of that conflict's repair.
	retiring *keyshape.Conflict
	position log.Position

	mu        sync.Mutex // guards these while partitions are read
	records   int64
	keyShapes keyshape.Seen
	poll      sniff.Poll
	rowless   [fates]occurrences // the records that are in no row, by the reason

	superseded, rows                    int64
	debezium, registry                  int64 // rows that look so
	erasable                            int64 // older sources that the repair can delete
	contested, stuck, toast, unreadable tally
	shapes                              shapes

	ranges []extsort.Range
	spill  *os.File
}

// tally counts rows, and describes the first few.
type tally struct {
	count    int64
	examples []string
}

func (t *tally) add(key []byte, detail string) {
	if t.count++; len(t.examples) < maxExamples {
		example := fmt.Sprintf("%.60q", key)
		if detail != "" {
			example += " (" + detail + ")"
		}
		t.examples = append(t.examples, example)
	}
}

func (t *tally) String() string { return strings.Join(t.examples, ", ") }

// occurrences counts records, and describes the first of the lowest partition.
type occurrences struct {
	count  int64
	first  log.EventID
	detail string
}

// takeCensus starts again, as a view does, when it learns that keys are to be filled.
func takeCensus(ctx context.Context, t Table, info log.Info, end log.Position) (*census, error) {
	for fills := keyshape.Fills(nil); ; {
		c := &census{mapping: t.Mapping, fills: fills}
		if err := c.take(ctx, t.Log, info, end); err != nil {
			return nil, err
		}
		var changed bool
		if fills, changed = fills.Learn(c.keyShapes); !changed {
			return c, nil
		}
		c.close()
	}
}

func (c *census) take(ctx context.Context, lg log.Log, info log.Info, end log.Position) error {
	c.shapes = shapes{}
	err := c.sort(ctx, lg, info, end)
	if err == nil {
		c.superseded = c.records
		for _, s := range c.rowless {
			c.superseded -= s.count
		}
		err = c.each(ctx, func(r *row) error { return c.count(ctx, r) })
	}
	if err != nil {
		c.close()
	}
	return err
}

func (c *census) sort(ctx context.Context, lg log.Log, info log.Info, end log.Position) (err error) {
	sorter := extsort.New(extsort.Options{Budget: sortBudget, Spill: c.openSpill, Combine: cell.Merge})
	partitions := make([]int, info.Partitions)
	for p := range partitions {
		partitions[p] = p
	}
	c.position, err = logio.ReadTo(ctx, lg, log.Start(info.ID), end, partitions, func(b *log.Batch) (err error) {
		c.mu.Lock()
		c.records += int64(len(b.Records))
		for i := 0; i < len(b.Records) && c.poll.Records < maxPolled; i++ {
			c.poll.Add(b.Records[i])
		}
		c.mu.Unlock()
		for rest := b.Records; len(rest) > 0 && err == nil; {
			var chunk *extsort.Chunk
			if chunk, err = sorter.Borrow(); err == nil {
				rest, err = c.fill(ctx, chunk, b.Partition, rest)
				sorter.Return(chunk)
			}
		}
		return err
	})
	if err != nil {
		sorter.Abandon()
		return err
	}
	c.ranges, err = sorter.Finish(ctx)
	return err
}

// fill adds records to a chunk until it is full, and returns the rest.
func (c *census) fill(ctx context.Context, chunk *extsort.Chunk, partition int, records []log.Record) ([]log.Record, error) {
	var key, value, encoded []byte
	var seen keyshape.Seen
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.keyShapes = c.keyShapes.With(seen)
	}()
	for ; len(records) > 0 && !chunk.Full(); records = records[1:] {
		r := records[0]
		source := cell.Source{ID: log.EventID{Partition: partition, Offset: r.Offset}, Time: r.Time}
		mapped, err := mapRecord(ctx, c.mapping, r)
		if isTransient(ctx, err) {
			return nil, fmt.Errorf("map the record at %v: %w", source.ID, err)
		}
		f := outcomeOf(c.mapping, r, mapped, err)
		if mapped.KeyShape != nil && (f == inRow || len(mapped.KeyShape.Parts) == 0) {
			mapped.Key, source.KeyShape = c.fills.Apply(keyshape.Record{
				Shape: (*keyshape.Shape)(mapped.KeyShape), Key: mapped.Key, Row: mapped.Value, Tombstone: r.Value == nil,
				At: keyshape.Stamp{Millis: r.Time.UnixMilli(), ID: source.ID},
			}, &seen)
		}
		if f != inRow {
			c.countOutcome(f, source.ID, err)
			continue
		}
		if mapped.Value != nil || mapped.Err != nil {
			value = noteOn(c.mapping, r, mapped).append(value[:0])
			source.Value = value
		}
		if sniff.KeySchemaInHeader(r.Headers) {
			source.Headers = schemaInHeader
		}
		key = appendSortKey(key[:0], mapped.Key, r.Key)
		encoded = cell.Append(encoded[:0], &source)
		chunk.Add(key, encoded)
	}
	return records, nil
}

func (c *census) countOutcome(f outcome, id log.EventID, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &c.rowless[f]
	if s.count++; s.count == 1 || id.Partition < s.first.Partition {
		if s.first = id; err != nil {
			s.detail = clip(err)
		}
	}
}

// each calls fn with every row in key order. fn borrows it.
func (c *census) each(ctx context.Context, fn func(*row) error) error {
	var r row
	var key []byte
	for _, part := range c.ranges {
		err := part.Each(ctx, func(sortKey, value []byte) error {
			var origin []byte
			key, origin = splitSortKey(key[:0], sortKey)
			if len(r.sources) > 0 && !bytes.Equal(key, r.key) {
				if err := fn(&r); err != nil {
					return err
				}
				r.reset()
			}
			r.add(key, origin, value)
			return nil
		})
		if err != nil {
			return err
		}
	}
	if len(r.sources) == 0 {
		return nil
	}
	return fn(&r)
}

func (c *census) count(ctx context.Context, r *row) error {
	c.superseded -= int64(len(r.sources))
	for _, s := range r.sources {
		c.shapes.add(shapeOf(s, r.key, c.mapping.Map != nil), s)
	}
	winner := r.winner()
	if winner.Value != nil {
		c.countLive(r.key, readNote(winner.Value))
		if use := c.keyShapes.Find(winner.KeyShape); use != nil {
			use.Rows++
		}
	}
	older := c.older(r)
	if len(older) == 0 {
		return nil
	}
	c.contested.add(r.key, fmt.Sprintf("version %v wins over %v", winner.ID, older[0].ID))
	safe, stuck, err := c.tombstones(ctx, r)
	if c.erasable += int64(len(safe)); stuck {
		c.stuck.add(r.key, "")
	}
	return err
}

// older returns the values of a row that the repair is to delete.
func (c *census) older(r *row) []cell.Source {
	if c.retiring != nil {
		return r.replaced(c.retiring)
	}
	return r.older()
}

func (c *census) countLive(key []byte, n note) {
	c.rows++
	if n.flags&looksDebezium != 0 {
		c.debezium++
	}
	if n.flags&looksRegistry != 0 {
		c.registry++
	}
	switch {
	case n.flags&hasPlaceholder != 0:
		c.toast.add(key, n.detail)
	case n.flags&isUnreadable != 0:
		c.unreadable.add(key, n.detail)
	}
}

// format returns what most rows look like after any mapping, or "".
func (c *census) format() string {
	switch {
	case c.debezium > c.rows/2:
		return sniff.Debezium
	case c.registry > c.rows/2:
		return sniff.Registry
	}
	return ""
}

func (c *census) openSpill() (extsort.File, error) {
	file, err := os.CreateTemp("", "tabled-doctor-")
	if err != nil {
		return nil, fmt.Errorf("make a file to sort the table's keys in: %w; set TMPDIR to a writable directory", err)
	}
	c.spill = file
	return file, nil
}

func (c *census) close() {
	if c.spill != nil {
		_ = c.spill.Close()
		_ = os.Remove(c.spill.Name())
	}
}
