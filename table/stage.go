package table

import (
	"context"
	"sync"

	"github.com/tabled/tabled/internal/extsort"
	"github.com/tabled/tabled/log"
)

// stage holds a batch's rows until all of it is mapped. The sorter takes nothing
// back, and compaction may change the batch before a retry reads it again.
type stage struct {
	data []byte // each row's cell, and then its key
	ends []stagedRow
}

type stagedRow struct{ cell, key int }

var stages = sync.Pool{New: func() any { return new(stage) }}

// addStaged adds all of a batch or none, for a view with a mapping or a subset.
func (b *bulkRead) addStaged(ctx context.Context, batch *log.Batch, p *bulkPartition) error {
	s, _ := stages.Get().(*stage)
	defer stages.Put(s)
	s.data, s.ends = s.data[:0], s.ends[:0]
	strays, kinds := p.strays, p.kinds
	for i := range batch.Records {
		r := &batch.Records[i]
		key, data, err := b.opts.Mapping.appendCell(ctx, s.data, batch.Partition, r, &kinds)
		if err != nil {
			return err
		}
		if key != nil {
			strays = strays || b.strays(key, r.Key, batch.Partition, len(b.partitions))
			data = append(data, key...)
			s.data, s.ends = data, append(s.ends, stagedRow{len(data) - len(key), len(data)})
		}
	}
	p.strays, p.kinds, p.keyless = strays, kinds, p.keyless+int64(len(batch.Records)-len(s.ends))
	return s.addTo(b.sorter)
}

func (s *stage) addTo(sorter *extsort.Sorter) error {
	for start, ends := 0, s.ends; len(ends) > 0; {
		chunk, err := sorter.Borrow()
		if err != nil {
			return err
		}
		for ; len(ends) > 0 && !chunk.Full(); start, ends = ends[0].key, ends[1:] {
			chunk.Add(s.data[ends[0].cell:ends[0].key], s.data[start:ends[0].cell])
		}
		sorter.Return(chunk)
	}
	return nil
}
