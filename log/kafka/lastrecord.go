package kafka

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/tabled/tabled/log"
)

// hashedValueBytes bounds the work that each batch costs.
const hashedValueBytes = 1 << 10

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// lastRecord identifies the last record that a reader was given. A log that was
// truncated and has grown again has another there, even if its leader epoch is the
// same. The zero value is no record.
type lastRecord struct {
	next int64 // the offset after it
	hash uint32
}

func lastRecordOf(r *log.Record) lastRecord {
	hash := uint32(r.Time.UnixMilli()) ^ uint32(len(r.Value))<<16
	hash = crc32.Update(hash, castagnoli, r.Key)
	return lastRecord{r.Offset.Int64() + 1, crc32.Update(hash, castagnoli, r.Value[:min(len(r.Value), hashedValueBytes)])}
}

func (l lastRecord) append(data []byte) []byte {
	return binary.AppendVarint(binary.AppendVarint(data, l.next), int64(int32(l.hash)))
}

// firstFetch returns where a session starts to fetch: at the last record if the log
// may still have it, which the cursor then checks before it goes on.
func (c *cursor) firstFetch() int64 {
	last := c.mark.last.next
	if c.unchecked = last > c.mark.start && last <= c.next; c.unchecked {
		return last - 1
	}
	return c.next
}

var errChecked = errors.New("the last record is checked")

// checkLastRecord compares the last record with what f has at its offset. One that
// the cleaner has removed shows nothing either way.
func (c *cursor) checkLastRecord(f *fetched, w *walker) error {
	last := c.mark.last
	err := w.walk(f, last.next-1, func(s step) error {
		same := s.gap
		if len(s.records) > 0 && s.records[0].Offset.Int64() < last.next {
			same = lastRecordOf(&s.records[0]) == last
		}
		if !same {
			return c.stale("the log was truncated and has grown again, and the last record that was read is no longer in it")
		}
		return errChecked
	})
	if errors.Is(err, errChecked) {
		c.unchecked, err = false, nil
	}
	return err
}
