package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"runtime"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/internal/engine/extsort"
)

// fetchShare is how many keys one goroutine reads. Shares are small, so that no
// core waits long for another that has had a compaction to run too.
const fetchShare = 1024

// Prefetch reads keys in key order, which is much faster than one by one. It
// returns their slots in the order given; equal keys share one. It must be the
// commit's first use of its space.
func (t *Txn) Prefetch(space Space, keys []string) ([]*Slot, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	fetched, slots := make([]Slot, 0, len(keys)), make([]*Slot, len(keys))
	for _, r := range rank(keys) {
		if key := keys[r.index]; len(fetched) == 0 || fetched[len(fetched)-1].key != key {
			fetched = append(fetched, Slot{key: key})
		}
		slots[r.index] = &fetched[len(fetched)-1]
	}
	t.in(space).fetched = fetched
	g := t.generation
	return slots, g.using(func() error {
		if len(fetched) <= fetchShare {
			return cmp.Or(g.fetch(space, fetched), g.fetchTombstones(space, fetched))
		}
		// The caller alone commits, so all of these see the same state.
		var group errgroup.Group
		// More than the cores, which would otherwise idle between shares and during reads.
		group.SetLimit(4 * runtime.GOMAXPROCS(0))
		for share := range slices.Chunk(fetched, fetchShare) {
			group.Go(func() error { return cmp.Or(g.fetch(space, share), g.fetchTombstones(space, share)) })
		}
		return group.Wait()
	})
}

// fetchTombstones reads the cells of the keys that have no row.
func (g *Generation) fetchTombstones(space Space, slots []Slot) error {
	if space != Rows || g.state.Load().Tombstones == 0 {
		return nil
	}
	return g.fetch(Tombstones, slots)
}

// fetch reads the values of slots that are in key order, and have none yet.
func (g *Generation) fetch(space Space, slots []Slot) (err error) {
	s := takeScratch()
	defer s.release()
	var it *pebble.Iterator // for what the direct reader declines
	for i := 0; i < len(slots) && err == nil; i++ {
		slot := &slots[i]
		if slot.value != nil {
			continue
		}
		if space == Rows || space == Tombstones {
			if c, answered := g.direct.get(space, slot.key, s); answered {
				if c != nil {
					slot.found(space, bytes.Clone(c))
				}
				continue
			}
		}
		if it == nil {
			// Unlike Get, an iterator can use the filters of the lowest level.
			if it, err = g.db.NewIter(&pebble.IterOptions{UseL6Filters: g.filtersFit()}); err != nil {
				return g.translate(err)
			}
		}
		if it.SeekPrefixGE(space.key(s.key[:0], slot.key)) {
			slot.found(space, bytes.Clone(it.Value()))
		}
		err = it.Error()
	}
	if it == nil {
		return nil
	}
	return g.translate(it.Close())
}

// ranked is a key's index, with its first bytes after those that all keys share.
// They decide most comparisons, without a visit to the key.
type ranked struct {
	head  uint64
	index int
}

// headOf returns a number that orders keys as far as their first eight bytes do.
func headOf[S string | []byte](key S) uint64 {
	var head [8]byte
	copy(head[:], key)
	return binary.BigEndian.Uint64(head[:])
}

// rank returns the indexes of one or more keys, in key order.
func rank(keys []string) []ranked {
	shared := keys[0]
	for _, key := range keys {
		shared = shared[:extsort.CommonPrefix(shared, key)]
	}
	order := make([]ranked, len(keys))
	for i, key := range keys {
		order[i] = ranked{headOf(key[len(shared):]), i}
	}
	slices.SortFunc(order, func(a, b ranked) int {
		if a.head != b.head {
			return cmp.Compare(a.head, b.head)
		}
		return cmp.Compare(keys[a.index], keys[b.index])
	})
	return order
}
