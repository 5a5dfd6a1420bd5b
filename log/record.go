package log

import "time"

// Record is one keyed value in a log.
type Record struct {
	// Key may hold any bytes. An empty key is a key; tables count and skip a
	// record whose key is nil.
	Key []byte
	// Value is nil in a tombstone, which deletes the key. An empty value is a
	// value.
	Value []byte
	// Headers keep their order, and may repeat a key.
	Headers []Header
	// Time is stored to the millisecond.
	Time time.Time
	// Offset is set in records that were read.
	Offset Offset
	// Schema is set in records that were read from a [SchemaSource]. It is the
	// opaque version of the log's own schema that the value was written with, and
	// is empty if the writer named none. Append ignores it.
	Schema string
}

// Header is a named attribute of a record. Its value may be nil.
type Header struct {
	Key   string
	Value []byte
}
