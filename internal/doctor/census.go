package doctor

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/tabled/tabled/internal/cell"
	"github.com/tabled/tabled/internal/extsort"
	"github.com/tabled/tabled/log"
)

const (
	sortBudget  = 32 << 20
	maxExamples = 3
)

// census is a log folded as a view folds it, but without the values.
type census struct {
	position                                      log.Position
	records, keyless, superseded, rows, contested int64
	// examples describe the first keys that have two sources.
	examples []string

	ranges []extsort.Range
	spill  *os.File
}

func takeCensus(ctx context.Context, lg log.Log, info log.Info, end log.Position) (*census, error) {
	c := new(census)
	err := c.sort(ctx, lg, info, end)
	if err == nil {
		c.superseded = c.records - c.keyless
		err = c.each(ctx, c.count)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *census) sort(ctx context.Context, lg log.Log, info log.Info, end log.Position) (err error) {
	sorter := extsort.New(extsort.Options{Budget: sortBudget, Spill: c.openSpill, Combine: cell.Merge})
	partitions := make([]int, info.Partitions)
	for p := range partitions {
		partitions[p] = p
	}
	var records, keyless atomic.Int64
	c.position, err = readTo(ctx, lg, log.Start(info.ID), end, partitions, func(b *log.Batch) error {
		records.Add(int64(len(b.Records)))
		var encoded []byte
		for rest := b.Records; len(rest) > 0; {
			chunk, err := sorter.Borrow()
			if err != nil {
				return err
			}
			for ; len(rest) > 0 && !chunk.Full(); rest = rest[1:] {
				r := &rest[0]
				if r.Key == nil {
					keyless.Add(1)
					continue
				}
				// The slice of no bytes is nil only for a tombstone.
				encoded = cell.Append(encoded[:0], &cell.Source{ID: log.EventID{Partition: b.Partition, Offset: r.Offset}, Time: r.Time, Value: r.Value[:0]})
				chunk.Add(r.Key, encoded)
			}
			sorter.Return(chunk)
		}
		return nil
	})
	if err != nil {
		sorter.Abandon()
		return err
	}
	c.records, c.keyless = records.Load(), keyless.Load()
	c.ranges, err = sorter.Finish(ctx)
	return err
}

// each calls fn with every key in order. fn borrows its arguments.
func (c *census) each(ctx context.Context, fn func(key []byte, row cell.Cell) error) error {
	for _, r := range c.ranges {
		if err := r.Each(ctx, func(key, value []byte) error { return fn(key, value) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *census) count(key []byte, row cell.Cell) error {
	sources := row.Sources()
	c.superseded -= int64(len(sources)) // a compactor keeps one record in each partition
	if row.Live() {
		c.rows++
	}
	if !row.Contested() {
		return nil
	}
	if c.contested++; len(c.examples) < maxExamples {
		c.examples = append(c.examples, fmt.Sprintf("%.60q (version %v wins over %v)", key, sources[0].ID, olderSources(row)[0].ID))
	}
	return nil
}

// olderSources returns the values that lose to a record in another partition.
func olderSources(row cell.Cell) []cell.Source {
	if !row.Contested() {
		return nil
	}
	var older []cell.Source
	for _, s := range row.Sources()[1:] {
		if s.Value != nil {
			older = append(older, s)
		}
	}
	return older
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
