package pulsar

import (
	"hash/crc32"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/tabled/tabled/log"
)

// flaw is why an entry cannot be taken as the client gave it.
type flaw int

const (
	sound flaw = iota
	// unparsed is an entry that the client drops, as it does an empty value
	// that is neither batched nor compressed.
	unparsed
	// doubtful is a lone value that equals a compressed nothing. The client
	// hands over the compressed form of an unbatched empty value.
	doubtful
	damaged
	encrypted
	chunked
)

// entry is one of the broker's entries, as records.
type entry struct {
	id    entryID
	slots int64 // its messages, with those that compaction has emptied
	// stamp tells it from an entry of another cluster that has the same ID.
	stamp    uint32
	flaw     flaw
	producer string
	schema   string // the version, which all its messages share
	records  []log.Record
	keys     []byte // holds the records' keys
	size     int64
	arrived  moment
}

var spareEntries = sync.Pool{New: func() any { return new(entry) }}

func newEntry(id entryID, slots int64) *entry {
	e := spareEntries.Get().(*entry)
	*e = entry{id: id, slots: slots, records: e.records, keys: e.keys}
	return e
}

// release ends all use of e.
func (e *entry) release() {
	clear(e.records)
	e.records, e.keys = e.records[:0], e.keys[:0]
	spareEntries.Put(e)
}

// cost returns about how much memory e takes, here and in the client.
func (e *entry) cost() int64 {
	const perMessage = 600
	return e.size + perMessage*e.slots
}

// end returns the offset after the entry.
func (e *entry) end() log.Offset { return log.OffsetOf(e.id.ledger, e.id.entry, e.slots) }

// startEntry returns the entry that m is the first message of, still empty.
func startEntry(m pulsar.Message) *entry {
	id := m.ID()
	e := newEntry(entryID{id.LedgerID(), id.EntryID()}, max(int64(id.BatchSize()), 1))
	e.producer = m.ProducerName()
	e.stamp = crc32.ChecksumIEEE([]byte(e.producer)) ^ uint32(m.PublishTime().UnixMilli()) | 1
	e.records = slices.Grow(e.records, int(min(e.slots, 1<<16)))
	if e.slots > 1 {
		return e
	}
	// The client shows that it has joined chunks only in the type of the ID.
	if reflect.TypeOf(id).String() == "*pulsar.chunkMessageID" {
		e.flaw = chunked
	} else if m.Key() != "" && compressedNothing(m.Payload()) {
		e.flaw = doubtful
	}
	return e
}

// add appends a message, and shares its value.
func (e *entry) add(m pulsar.Message, index int32) {
	key, value := m.Key(), m.Payload()
	e.size += int64(len(key) + len(value))
	if key == "" && len(value) == 0 {
		return // a slot that compaction has emptied, or a barrier
	}
	r := log.Record{Offset: log.OffsetOf(e.id.ledger, e.id.entry, int64(index)), Time: m.EventTime(), Schema: e.schema}
	if r.Time.UnixMilli() == 0 {
		r.Time = m.PublishTime()
	}
	if key != "" {
		e.keys = append(e.keys, key...)
		r.Key = slices.Clip(e.keys[len(e.keys)-len(key):])
	}
	if len(value) > 0 { // Pulsar takes an empty value for a delete
		r.Value = slices.Clip(value)
	}
	if properties := m.Properties(); len(properties) > 0 {
		r.Headers = make([]log.Header, 0, len(properties))
		for name, text := range properties {
			r.Headers = append(r.Headers, log.Header{Key: name, Value: []byte(text)})
			e.size += int64(len(name) + len(text))
		}
		slices.SortFunc(r.Headers, func(a, b log.Header) int { return strings.Compare(a.Key, b.Key) })
	}
	e.records = append(e.records, r)
}

// compressedNothing reports whether one of Pulsar's codecs could have made
// value from no input. It may err towards yes.
func compressedNothing(value []byte) bool {
	if len(value) == 0 || len(value) > 16 {
		return false
	}
	text := string(value)
	return text == "\x00" || // LZ4 and Snappy
		strings.HasPrefix(text, "\x28\xb5\x2f\xfd") || // zstd
		text[0] == 0x78 && (strings.HasSuffix(text, "\x00\x00\x00\x01") || strings.HasSuffix(text, "\x00\x00\xff\xff")) // zlib, finished or flushed
}
