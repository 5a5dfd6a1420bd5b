package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tabled/tabled/log"
)

// maxCommitBytes stays well clear of 4 GiB, where Pebble panics.
const maxCommitBytes = 2_000_000_000

// Txn collects changes for one commit. It is for one goroutine, and holds
// nothing that needs releasing.
type Txn struct {
	generation *Generation
	spaces     []txnSpace // in order
	size       int
}

// txnSpace is the keys of one space that a commit has touched. Each has one slot.
type txnSpace struct {
	space   Space
	fetched []Slot // in key order
	others  map[string]*Slot
}

// Slot is one key's place in a commit.
type Slot struct {
	key   string
	value []byte
	dirty bool
}

// Value is [Txn.Get] without the search.
func (s *Slot) Value() []byte { return s.value }

// Begin starts a commit.
func (g *Generation) Begin() *Txn { return &Txn{generation: g} }

// in returns a space's share, which is valid until the next call.
func (t *Txn) in(space Space) *txnSpace {
	i, found := slices.BinarySearchFunc(t.spaces, space, func(s txnSpace, space Space) int { return cmp.Compare(s.space, space) })
	if !found {
		t.spaces = slices.Insert(t.spaces, i, txnSpace{space: space})
	}
	return &t.spaces[i]
}

// find returns a key's slot, or nil.
func (s *txnSpace) find(key string) *Slot {
	if i, found := slices.BinarySearchFunc(s.fetched, key, func(s Slot, key string) int { return cmp.Compare(s.key, key) }); found {
		return &s.fetched[i]
	}
	return s.others[key]
}

// changed yields the slots that were set: the fetched ones in key order, and
// then the others in key order.
func (s *txnSpace) changed(yield func(*Slot) bool) {
	for i := range s.fetched {
		if slot := &s.fetched[i]; slot.dirty && !yield(slot) {
			return
		}
	}
	if len(s.others) == 0 {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(s.others)) {
		if !yield(s.others[key]) {
			return
		}
	}
}

// Get returns the value under a key as the commit would leave it, or nil if
// there is none. The caller may keep it, and must not change it.
func (t *Txn) Get(space Space, key string) ([]byte, error) {
	if slot := t.in(space).find(key); slot != nil {
		return slot.value, nil
	}
	return t.generation.Get(space, key)
}

// Set stores a value, or deletes the key if the value is nil. It keeps value.
func (t *Txn) Set(space Space, key string, value []byte) {
	s := t.in(space)
	slot := s.find(key)
	if slot == nil {
		if s.others == nil {
			s.others = map[string]*Slot{}
		}
		slot = &Slot{key: key}
		s.others[key] = slot
	}
	t.SetSlot(slot, value)
}

// SetSlot is [Txn.Set] without the search.
func (t *Txn) SetSlot(slot *Slot, value []byte) {
	if slot.dirty {
		t.size -= 1 + len(slot.key) + len(slot.value)
	}
	slot.value, slot.dirty = value, true
	t.size += 1 + len(slot.key) + len(value)
}

// Size returns the bytes of the changes. A key that is set again counts once.
func (t *Txn) Size() int { return t.size }

// Scan is [Snapshot.Scan] with the changes made before the loop starts.
func (t *Txn) Scan(ctx context.Context, space Space, b Bounds) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		snapshot, err := t.generation.Snapshot()
		if err != nil {
			yield(Entry{}, err)
			return
		}
		defer snapshot.Close()
		changes := t.changes(space, b)
		for stored, err := range snapshot.Scan(ctx, space, b) {
			if err != nil {
				yield(Entry{}, err)
				return
			}
			for ; len(changes) > 0 && b.compare(changes[0].Key, stored.Key) <= 0; changes = changes[1:] {
				if c := changes[0]; bytes.Equal(c.Key, stored.Key) {
					stored.Value = c.Value
				} else if c.Value != nil && !yield(c, nil) {
					return
				}
			}
			if stored.Value != nil && !yield(stored, nil) {
				return
			}
		}
		for _, c := range changes {
			if c.Value != nil && !yield(c, nil) {
				return
			}
		}
	}
}

// changes returns the changed entries within bounds, in the scan's order.
func (t *Txn) changes(space Space, b Bounds) (changes []Entry) {
	s := t.in(space)
	add := func(slot *Slot) {
		if slot.dirty && slot.key >= b.From && (b.To == "" || slot.key < b.To) {
			changes = append(changes, Entry{[]byte(slot.key), slot.value})
		}
	}
	for i := range s.fetched {
		add(&s.fetched[i])
	}
	for _, slot := range s.others {
		add(slot)
	}
	slices.SortFunc(changes, func(x, y Entry) int { return b.compare(x.Key, y.Key) })
	return changes
}

func (b Bounds) compare(x, y []byte) int {
	if b.Reverse {
		return bytes.Compare(y, x)
	}
	return bytes.Compare(x, y)
}

// Commit makes the changes and the state visible at once. It sets the state's
// Seq, and keeps it. Changes of over 2 GB fail with [log.ErrTooLarge].
func (t *Txn) Commit(state *State) error {
	g := t.generation
	if err := g.Err(); err != nil {
		return err
	}
	state.Seq = g.state.Load().Seq + 1
	encoded, err := state.encode()
	if err != nil {
		return err
	}
	size := t.batchBytes() + len(encoded)
	if size > maxCommitBytes {
		return fmt.Errorf("%w: one commit holds at most 2 GB of rows, index entries and processors' state, and this has %d bytes; have processors write less for each record",
			log.ErrTooLarge, size)
	}
	return g.using(func() error {
		batch := g.db.NewBatchWithSize(size)
		err := errors.Join(t.fill(batch), batch.Set(stateKey, encoded, nil))
		if err == nil {
			g.committing.Store(true)
			if err = g.commit(batch); err == nil {
				g.state.Store(state)
			}
			g.committing.Store(false)
		}
		return errors.Join(err, batch.Close())
	})
}

// batchBytes is about the size of the changes in a batch, which frames each
// with a kind and two lengths.
func (t *Txn) batchBytes() int {
	size := t.size + 64
	for _, s := range t.spaces {
		size += 5 * (len(s.fetched) + len(s.others))
	}
	return size
}

// fill writes the changes in key order, which the memtable takes fastest.
func (t *Txn) fill(batch *pebble.Batch) error {
	var key []byte
	for _, s := range t.spaces {
		for slot := range s.changed {
			var err error
			if key = s.space.key(key[:0], slot.key); slot.value == nil {
				err = batch.Delete(key, nil)
			} else {
				err = batch.Set(key, slot.value, nil)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// Confirm replaces the state without a commit. Only its checkpoints and AsOf
// may differ from the last one's; a crash loses them, which is safe.
func (g *Generation) Confirm(state *State) { g.state.Store(state) }
