package apply

import (
	"context"
	"slices"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/log"
)

// Batch is a log's batch with its records turned into rows, in memory of its own.
type Batch struct {
	log.Batch // without its records
	tally
	// Count is how many records it had, and Size about how much memory it takes.
	Count, Size int
	rows        []row
}

type row struct {
	key  string
	cell cell.Cell
}

// Map makes a batch for [Tail.Commit]. It may be called from any goroutine, in order
// for each partition.
func (t *Tail) Map(ctx context.Context, from *log.Batch) (*Batch, error) {
	b := &Batch{Batch: *from, rows: make([]row, 0, len(from.Records)), Count: len(from.Records), Size: RowOverhead}
	b.Records = nil
	mapping := &t.applier.Mapping
	for i := range from.Records {
		// Each cell has memory of its own, so that a watch that keeps one does not
		// keep the batch.
		r := &from.Records[i]
		var room []byte
		if mapping.Map == nil { // a projection may be far smaller than its record
			room = make([]byte, 0, len(r.Value)+24)
		}
		key, c, err := mapping.appendCell(ctx, room, b.Partition, r, &b.tally)
		if err != nil {
			return nil, err
		}
		if key != nil {
			b.rows, b.Size = append(b.rows, row{string(key), c}), b.Size+len(key)+len(c)+RowOverhead
		}
	}
	b.explaining = t.applier.Routing.Candidates.Narrow(t.explaining[b.Partition], from.Records, b.Partition, t.info.Partitions)
	t.explaining[b.Partition] = b.explaining
	return b, nil
}

// Skip is the records of one row that are passed over, since a later one replaces them
// all. To the view they are compacted: readers see nothing of the partition until it
// has that later one.
type Skip struct {
	Key  string
	From log.EventID
	To   log.Offset // of the record that replaces them
}

// Skip leaves out what the batch has of a skip.
func (b *Batch) Skip(s Skip) {
	if s.From.Partition != b.Partition || b.Next.Compare(s.From.Offset) <= 0 {
		return
	}
	b.Exact = b.Exact && b.Next.Compare(s.To) > 0
	b.rows = slices.DeleteFunc(b.rows, func(r row) bool { return r.key == s.Key && r.cell.ID().Offset.Compare(s.To) < 0 })
}
