package table

import (
	"bytes"

	"github.com/tabled/tabled/internal/store"
	"github.com/tabled/tabled/log"
)

// keyKinds is a set of the ways that a mapping came by keys. No record alone shows
// that a tombstone has missed its row, but the two kinds in one log suggest it,
// in whatever order and by whichever path they were read.
type keyKinds uint8

const (
	headerKey keyKinds = 1 << iota
	bareTombstone
)

func keyKindOf(r *log.Record, row *Mapped) keyKinds {
	switch {
	case row.Key == nil:
	case row.KeyFromHeaders:
		return headerKey
	case r.Value == nil && bytes.Equal(row.Key, r.Key):
		return bareTombstone
	}
	return 0
}

func (k keyKinds) addTo(state *store.State) {
	state.HeaderKeys = state.HeaderKeys || k&headerKey != 0
	state.BareTombstones = state.BareTombstones || k&bareTombstone != 0
}

var missedDeletes = log.Warning{
	Code: log.WarnMissedDeletes,
	Message: "keys need a header to be read, such as their schema's ID, and a tombstone lacks it, so a deleted row may still show; " +
		"delete the key again with the key's serializer, which adds the header",
}
