package store

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// Txn collects changes for one commit. It is for one goroutine, and holds
// nothing that needs releasing.
type Txn struct {
	generation *Generation
	known      map[string]txnValue // by Pebble key
	key        []byte
	size       int
}

type txnValue struct {
	value []byte // nil if there is none
	dirty bool
}

// Begin starts a commit of about size keys.
func (g *Generation) Begin(size int) *Txn {
	return &Txn{generation: g, known: make(map[string]txnValue, size)}
}

// Prefetch reads keys in one pass, which is much faster than one by one. It
// must come before any change in its space, and it reorders keys.
func (t *Txn) Prefetch(space Space, keys []string) error {
	slices.Sort(keys)
	keys = slices.Compact(keys)
	g := t.generation
	return g.using(func() error {
		// Unlike Get, an iterator can use the filters of the lowest level.
		it, err := g.db.NewIter(&pebble.IterOptions{UseL6Filters: true})
		if err != nil {
			return g.translate(err)
		}
		for _, key := range keys {
			t.key = space.key(t.key[:0], key)
			var value []byte
			if it.SeekPrefixGE(t.key) {
				value = bytes.Clone(it.Value())
			}
			if it.Error() != nil {
				break
			}
			t.known[string(t.key)] = txnValue{value: value}
		}
		return g.translate(it.Close())
	})
}

// Get returns the value under a key as the commit would leave it, or nil if
// there is none. The caller may keep it, and must not change it.
func (t *Txn) Get(space Space, key string) ([]byte, error) {
	t.key = space.key(t.key[:0], key)
	if v, ok := t.known[string(t.key)]; ok {
		return v.value, nil
	}
	return t.generation.Get(space, key)
}

// Set stores a value, or deletes the key if the value is nil. It keeps value.
func (t *Txn) Set(space Space, key string, value []byte) {
	t.key = space.key(t.key[:0], key)
	t.known[string(t.key)] = txnValue{value, true}
	t.size += len(t.key) + len(value)
}

// Size returns how many bytes have been set.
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
	for key, v := range t.known {
		if v.dirty && Space(key[0]) == space && key[1:] >= b.From && (b.To == "" || key[1:] < b.To) {
			changes = append(changes, Entry{[]byte(key[1:]), v.value})
		}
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
// Seq, and keeps it.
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
	return g.using(func() error {
		batch := g.db.NewBatch()
		err := errors.Join(t.fill(batch), batch.Set(stateKey, encoded, nil))
		if err == nil {
			g.committing.Store(true)
			if err = g.hot.commit(batch); err == nil {
				g.state.Store(state)
			}
			g.committing.Store(false)
		}
		return errors.Join(err, batch.Close())
	})
}

// fill writes the changes in key order, which the memtable takes fastest.
func (t *Txn) fill(batch *pebble.Batch) error {
	for _, key := range slices.Sorted(maps.Keys(t.known)) {
		var err error
		t.key = append(t.key[:0], key...)
		switch v := t.known[key]; {
		case !v.dirty:
		case v.value == nil:
			err = batch.Delete(t.key, nil)
		default:
			err = batch.Set(t.key, v.value, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Confirm replaces the state without a commit. Only its checkpoints and AsOf
// may differ from the last one's; a crash loses them, which is safe.
func (g *Generation) Confirm(state *State) { g.state.Store(state) }
