package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/log"
)

// Space is the first byte of a Pebble key, and tells what the rest is.
type Space byte

const (
	// Rows holds a cell under each row's key. A [Txn] treats it and Tombstones as
	// one space, and puts each cell in the right one.
	Rows Space = 'r'
	// Tombstones holds the cells of deleted keys, where no scan of rows passes them.
	Tombstones Space = 'x'
	// Derived holds the processors' state.
	Derived Space = 'd'
	// Entries holds the indexes: an empty value for each pair of a term and a row.
	Entries Space = 'i'
	// RowTerms holds a row's [Terms] in one index, under the index's number and the row's key.
	RowTerms Space = 'u'
	// Pending holds the keys of the rows that have changed while an index is being built.
	Pending Space = 'p'
	// format1Terms held a row's terms in all indexes, under its key.
	format1Terms Space = 't'
	// Deadlines holds an entry for each row that has one; see [AppendDeadlineKey].
	Deadlines Space = 'e'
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
	// Load is random. It names the load that the rows go back to, also through a seed.
	Load string `json:"load,omitzero"`
	// Name is the log's name.
	Name string `json:"name"`
	// Keyless counts the records that were skipped for having no key.
	Keyless int64 `json:"keyless"`
	// Control counts those of them that the mapping knew to be no rows.
	Control int64 `json:"control,omitzero"`
	// Keys is what the mapping has told of the others' keys.
	Keys Keys `json:"keys,omitzero"`
	// Format is the view's format, or zero for the first.
	Format int `json:"format,omitzero"`
	// Start is where the log's partitions started when the rows before that were dropped.
	Start log.Position `json:"start,omitzero"`
	// Partial means that the load began after the log had lost its start.
	Partial bool `json:"partial,omitzero"`
	// Partitioners names those that the log's keys were tried on, over RoutedOver
	// partitions. Explaining has a bit for each that has explained them all.
	Partitioners string `json:"partitioners,omitzero"`
	RoutedOver   int    `json:"routed_over,omitzero"`
	Explaining   uint32 `json:"explaining,omitzero"`
	// Checked is how far Explaining holds for the partitions that a subset lacks, too.
	Checked log.Position `json:"checked,omitzero"`
	// Rekeyed means that a mapping gave a row another key than its record's.
	Rekeyed bool `json:"rekeyed,omitzero"`
	// SawKey means that some record had a key, and SawKeyless that some row lacked one.
	SawKey     bool `json:"saw_key,omitzero"`
	SawKeyless bool `json:"saw_keyless,omitzero"`
	// DeletedBytes is the size of the cells that were deleted since [Generation.Reclaim]
	// last ran. A commit sets it.
	DeletedBytes int64 `json:"deleted_bytes,omitzero"`
	// HeaderKeys means that a mapping needed a record's headers for its key, and
	// BareTombstones that one left a tombstone's key as it was.
	HeaderKeys     bool `json:"header_keys,omitzero"`
	BareTombstones bool `json:"bare_tombstones,omitzero"`
	// Indexes are by number. States share the slice, so copy it to change it.
	Indexes []Index `json:"indexes,omitempty"`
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
