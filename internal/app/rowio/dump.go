package rowio

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"time"

	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/log"
)

// jsonLines reads rows as they come, and a dump of kcat whole. A dump lists its
// partitions in any order, so it gives each key's winning record alone, by the
// rule of a view.
type jsonLines struct {
	*jsonl.Reader
	ctx    context.Context
	budget int

	// The rest is of a dump.
	byKey, byRank *sorter
	latest        map[int]int64 // of the times so far in each partition
	buffer        []byte
	next          func() (key, value []byte, ok bool)
	stop          func()
	err           error // what follows the last winner
	line          int
}

func newJSONLines(ctx context.Context, r *jsonl.Reader, budget int) *jsonLines {
	return &jsonLines{Reader: r, ctx: ctx, budget: budget}
}

func (j *jsonLines) InFileOrder() bool { return j.byKey == nil }

func (j *jsonLines) Line() int { return cmp.Or(j.line, j.Reader.Line()) }

func (j *jsonLines) Next() (log.Record, error) {
	for j.next == nil {
		record, err := j.Reader.Next()
		partition, isDump := j.Partition()
		switch {
		case errors.Is(err, io.EOF) && j.byKey != nil:
			j.next, j.stop = iter.Pull2(j.winners)
		case err != nil || !isDump:
			return record, err
		default:
			if err := cmp.Or(j.ctx.Err(), j.add(partition, record)); err != nil {
				return log.Record{}, err
			}
		}
	}
	_, value, ok := j.next()
	if !ok {
		return log.Record{}, cmp.Or(j.err, io.EOF)
	}
	source := cell.Cell(value).Source()
	record := log.Record{Key: source.LogKey[noteBytes:], Value: source.Value, Headers: source.Headers}
	if j.line = int(binary.BigEndian.Uint64(source.LogKey[rankBytes:])); source.Time.UnixMilli() != noTime {
		record.Time = source.Time
	}
	return record, nil
}

const (
	// noTime is what Kafka stores for a record that has none.
	noTime = -1
	// A record's note is its rank and its line. It rides before the key, as the
	// log key of a cell.
	rankBytes = 8 + 4 + 8
	noteBytes = rankBytes + 8
)

// add ranks a record by time across partitions, and by offset within one. That
// is the order of writing, which counts where a format makes one row of several
// keys.
func (j *jsonLines) add(partition int, record log.Record) error {
	if j.byKey == nil {
		j.byKey, j.byRank, j.latest = newSorter(j.budget/2), newSorter(j.budget/2), map[int]int64{}
	}
	if record.Time.IsZero() {
		record.Time = time.UnixMilli(noTime)
	}
	j.latest[partition] = max(j.latest[partition], record.Time.UnixMilli())
	note := binary.BigEndian.AppendUint64(j.buffer[:0], uint64(j.latest[partition]))
	note = binary.BigEndian.AppendUint32(note, uint32(partition))
	note = binary.BigEndian.AppendUint64(note, uint64(record.Offset.Int64()))
	note = binary.BigEndian.AppendUint64(note, uint64(j.Line()))
	note = append(note, record.Key...)
	// Of two lines for one offset, as in dumps that were joined, the later counts.
	offset := log.OffsetOf(0, record.Offset.Int64(), int64(j.Line()))
	j.buffer = cell.Append(note, &cell.Source{
		ID: log.EventID{Partition: partition, Offset: offset}, Time: record.Time, LogKey: note, Headers: record.Headers, Value: record.Value,
	})
	return j.byKey.add(record.Key, j.buffer[len(note):])
}

// winners yields the cell of each key, by rank.
func (j *jsonLines) winners(yield func(key, value []byte) bool) {
	j.err = j.byKey.each(j.ctx, func(_, value []byte) error {
		return j.byRank.add(cell.Cell(value).Source().LogKey[:noteBytes], value)
	})
	if j.err = cmp.Or(j.err, j.byKey.close()); j.err != nil {
		return
	}
	j.err = j.byRank.each(j.ctx, func(key, value []byte) error {
		if !yield(key, value) {
			return log.ErrClosed
		}
		return nil
	})
}

func (j *jsonLines) Close() error {
	if j.stop != nil {
		j.stop()
	}
	if j.byKey == nil {
		return nil
	}
	return errors.Join(j.byKey.close(), j.byRank.close())
}
