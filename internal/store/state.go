package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tabled/tabled/internal/cell"
	"github.com/tabled/tabled/log"
)

// Space is the first byte of a Pebble key, and tells what the rest is.
type Space byte

const (
	// Rows holds a cell under each row's key.
	Rows Space = 'r'
	// Derived holds the processors' state.
	Derived Space = 'd'
	// Entries holds the indexes: an empty value for each pair of a term and a row.
	Entries Space = 'i'
	// RowTerms holds the [Terms] of each row that has any, under the row's key.
	RowTerms Space = 't'
	// The state sorts after all else, so that a flush of nothing but a new
	// position overlaps no table of rows.
	stateSpace Space = 'z'
)

var stateKey = []byte{byte(stateSpace)}

// State is what is committed together with the rows.
type State struct {
	// Seq counts commits, across generations.
	Seq uint64 `json:"-"`
	// Position is how far the log has been folded.
	Position log.Position `json:"position"`
	// Inexact means that the fold stopped inside a compacted region.
	Inexact bool `json:"inexact,omitzero"`
	// Stale means that the rows cannot be continued, and await a rebuild.
	Stale bool `json:"stale,omitzero"`
	// AsOf is the last time at which the rows are known to have been current.
	AsOf time.Time `json:"as_of,omitzero"`
	// Fingerprint stands for the options that shaped the rows.
	Fingerprint string `json:"fingerprint"`
	// Name is the log's name.
	Name string `json:"name"`
	// Keyless counts the records that were skipped for having no key.
	Keyless int64 `json:"keyless"`
	// RoutedOver is the number of partitions that a subset's keys were judged by.
	RoutedOver int `json:"routed_over,omitzero"`
	// RoutingUnknown means that a subset has seen a row whose key does not give
	// its partition.
	RoutingUnknown bool `json:"routing_unknown,omitzero"`
	// HeaderKeys means that a mapping needed a record's headers for its key, and
	// BareTombstones that one left a tombstone's key as it was.
	HeaderKeys     bool `json:"header_keys,omitzero"`
	BareTombstones bool `json:"bare_tombstones,omitzero"`
	// Indexes are by number. States share the slice, so copy it to change it.
	Indexes []IndexCounts `json:"indexes,omitempty"`
	cell.Counts
}

func (s *State) encode() ([]byte, error) {
	text, err := json.Marshal(s)
	return append(binary.BigEndian.AppendUint64(nil, s.Seq), text...), err
}

// readState returns the state that r holds. known saves decoding it, and may
// carry later checkpoints, if it is of the same commit.
func readState(r pebble.Reader, known *State) (*State, error) {
	data, closer, err := r.Get(stateKey)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, fmt.Errorf("%w: the view's position is missing", log.ErrCorrupt)
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = closer.Close() }()
	if len(data) < 8 {
		return nil, fmt.Errorf("%w: the view's position is cut short", log.ErrCorrupt)
	}
	state := &State{Seq: binary.BigEndian.Uint64(data)}
	if known != nil && known.Seq == state.Seq {
		return known, nil
	}
	if err := json.Unmarshal(data[8:], state); err != nil {
		return nil, fmt.Errorf("%w: the view's position: %w", log.ErrCorrupt, err)
	}
	return state, nil
}

func (s Space) key(dst []byte, key string) []byte { return append(append(dst, byte(s)), key...) }
