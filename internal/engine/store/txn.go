package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/RaduBerinde/btreemap"
	"github.com/cockroachdb/pebble/v2"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/log"
)

// maxCommitBytes stays well clear of 4 GiB, where Pebble panics.
const maxCommitBytes = 2_000_000_000

const othersDegree = 16

// Txn collects changes for one commit. It is for one goroutine, and holds
// nothing that needs releasing.
type Txn struct {
	generation   *Generation
	spaces       []txnSpace // in order
	size         int
	cleared      [][]byte // prefixes, with their spaces
	clearedBytes int64
}

// txnSpace is the keys of one space that a commit has touched. Each has one slot.
type txnSpace struct {
	space   Space
	fetched []Slot                            // in key order
	others  *btreemap.BTreeMap[string, *Slot] // nil until there is one
}

// Slot is one key's place in a commit.
type Slot struct {
	key   string
	value []byte
	dirty bool
	// storedIn is the space that may hold an old value, or zero if none does.
	storedIn    Space
	storedBytes int32
}

func (s *Slot) found(space Space, value []byte) {
	s.value, s.storedIn, s.storedBytes = value, space, int32(len(s.key)+len(value))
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

func (s *txnSpace) unfetched() *btreemap.BTreeMap[string, *Slot] {
	if s.others == nil {
		s.others = btreemap.New[string, *Slot](othersDegree, strings.Compare)
	}
	return s.others
}

func (s *txnSpace) findFetched(key string) *Slot {
	if i, found := slices.BinarySearchFunc(s.fetched, key, func(s Slot, key string) int { return cmp.Compare(s.key, key) }); found {
		return &s.fetched[i]
	}
	return nil
}

// find returns a key's slot, or nil.
func (s *txnSpace) find(key string) *Slot {
	slot := s.findFetched(key)
	if slot == nil && s.others != nil {
		_, slot, _ = s.others.Get(key)
	}
	return slot
}

// changed yields the slots that were set: the fetched ones in key order, and
// then the others in key order.
func (s *txnSpace) changed(yield func(*Slot) bool) {
	for i := range s.fetched {
		if slot := &s.fetched[i]; slot.dirty && !yield(slot) {
			return
		}
	}
	if s.others != nil {
		for _, slot := range s.others.Ascend(btreemap.Min[string](), btreemap.Max[string]()) {
			if !yield(slot) {
				return
			}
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
	slot := s.findFetched(key)
	if slot == nil {
		// A scan in progress may hold the old slot, which therefore stays as it is.
		slot = &Slot{key: key, storedIn: space}
		if _, old, replaced := s.unfetched().ReplaceOrInsert(key, slot); replaced {
			*slot = *old
		}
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

// Clear deletes the stored keys of a space, other than [Rows] and [Tombstones], that have a prefix. The
// commit's own reads still see them.
func (t *Txn) Clear(space Space, prefix string) {
	t.cleared, t.size = append(t.cleared, space.key(nil, prefix)), t.size+2*(1+len(prefix))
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
		next, stop := iter.Pull(t.changes(space, b))
		defer stop()
		change, more := next()
		for stored, err := range snapshot.Scan(ctx, space, b) {
			if err != nil {
				yield(Entry{}, err)
				return
			}
			for ; more && b.compare(change.Key, stored.Key) <= 0; change, more = next() {
				if bytes.Equal(change.Key, stored.Key) {
					stored.Value = change.Value
				} else if change.Value != nil && !yield(change, nil) {
					return
				}
			}
			if stored.Value != nil && !yield(stored, nil) {
				return
			}
		}
		for ; more; change, more = next() {
			if change.Value != nil && !yield(change, nil) {
				return
			}
		}
	}
}

// changes yields the entries within bounds that are changed now, in the scan's order.
func (t *Txn) changes(space Space, b Bounds) iter.Seq[Entry] {
	s := t.in(space)
	others := s.unfetched().Clone() // which shares its nodes until either is changed
	for _, slot := range s.fetched {
		if slot.dirty {
			others.ReplaceOrInsert(slot.key, &slot)
		}
	}
	from, to := btreemap.GE(b.From), btreemap.Max[string]()
	if b.To != "" {
		to = btreemap.LT(b.To)
	}
	slots := others.Ascend(from, to)
	if b.Reverse {
		slots = others.Descend(to, from)
	}
	return func(yield func(Entry) bool) {
		for key, slot := range slots {
			if !yield(Entry{[]byte(key), slot.value}) {
				return
			}
		}
	}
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
	deleted := t.deletedBytes() + t.clearedBytes
	state.DeletedBytes = g.deleted.Load() + deleted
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
			if err = g.commit(batch, state.Seq); err == nil {
				g.state.Store(state)
				g.deleted.Add(deleted)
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
		if size += 5 * len(s.fetched); s.others != nil {
			size += 5 * s.others.Len()
		}
	}
	return size
}

// target returns the space that a slot's value belongs in.
func (s *Slot) target(space Space) Space {
	if space == Rows && s.value != nil && !cell.Cell(s.value).Live() {
		return Tombstones
	}
	return space
}

// leaves reports whether a slot's stored value must be deleted.
func (s *Slot) leaves(space Space) bool {
	return s.storedIn != 0 && (s.value == nil || s.storedIn != s.target(space))
}

func (t *Txn) deletedBytes() (n int64) {
	for _, s := range t.spaces {
		for slot := range s.changed {
			if slot.leaves(s.space) {
				n += max(int64(slot.storedBytes), int64(len(slot.key)))
			}
		}
	}
	return n
}

// fill writes the changes in key order, which the memtable takes fastest.
func (t *Txn) fill(batch *pebble.Batch) error {
	for _, prefix := range t.cleared {
		if err := batch.DeleteRange(prefix, []byte(Prefix(string(prefix)).To), nil); err != nil {
			return err
		}
	}
	var key []byte
	for _, s := range t.spaces {
		for slot := range s.changed {
			if slot.leaves(s.space) {
				key = slot.storedIn.key(key[:0], slot.key)
				if err := batch.Delete(key, nil); err != nil {
					return err
				}
			}
			if slot.value != nil {
				key = slot.target(s.space).key(key[:0], slot.key)
				if err := batch.Set(key, slot.value, nil); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// Confirm replaces the state without a commit. Only its checkpoints and AsOf
// may differ from the last one's; a crash loses them, which is safe.
func (g *Generation) Confirm(state *State) { g.state.Store(state) }
