package embedded

import (
	"context"
	"fmt"
	"slices"

	"github.com/tabled/tabled/internal/logio/batch"
	"github.com/tabled/tabled/log"
)

// sampleBytes is about how much a sample reads. The segments share it.
const sampleBytes = 32 << 20

var _ log.Sampler = (*Log)(nil)

// Sample implements [log.Sampler]. Where there is more than 32 MiB, it reads the
// start of each segment and each partition's last batch.
func (l *Log) Sample(ctx context.Context, from, to log.Position, fn func(partition int, records []log.Record)) (whole bool, _ error) {
	whole = true
	for _, p := range l.partitions {
		if next := from.Offset(p.number).Int64(); next < to.Offset(p.number).Int64() {
			all, err := p.sample(ctx, next, sampleBytes/len(l.partitions), fn)
			if err != nil {
				return false, fmt.Errorf("read %q: %w", l.info.Name, err)
			}
			whole = whole && all
		}
	}
	return whole, l.usable(ctx)
}

func (p *partition) sample(ctx context.Context, from int64, bytes int, fn func(int, []log.Record)) (whole bool, _ error) {
	p.files.RLock()
	defer p.files.RUnlock()
	if err := p.log.usable(ctx); err != nil {
		return false, err
	}
	m := p.snapshot()
	segments := slices.DeleteFunc(append(slices.Clone(m.Closed), m.Active), func(s segment) bool { return s.Next <= from })
	var c cursor
	var decoder batch.Decoder
	// read gives fn the batches from the cursor on, until they come to some bytes.
	read := func(bytes int) error {
		for bytes > 0 && !c.finished() {
			at := c.at.Byte
			data, err := c.next()
			if data == nil && err == nil {
				err = c.fill(p.log.fs, p.pathLocked(c.segment), maxBufferBytes)
			}
			if err != nil {
				return err
			}
			if data == nil || c.at.Offset <= from {
				continue
			}
			_, records, err := decoder.Decode(data)
			if err != nil {
				return c.damage(at, err)
			}
			fn(p.number, records)
			bytes -= len(data)
		}
		return nil
	}
	whole = true
	for _, s := range segments {
		if c.seek(s, place{Offset: s.Base}); from < m.Last.Offset {
			if err := read(max(bytes/len(segments), minBufferBytes)); err != nil {
				return false, err
			}
			whole = whole && c.finished()
		}
	}
	if c.segment != m.Active || c.finished() {
		return whole, nil
	}
	c.seek(m.Active, m.Last)
	return whole, read(maxBatchBytes)
}
