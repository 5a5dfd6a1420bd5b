package store

import (
	"context"
	"errors"
	"iter"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/log"
)

// A scan reads a page at a time, so that it holds nothing of Pebble's while its
// caller runs. Pages start small, for callers that want only a few entries.
const (
	firstPageBytes = 4 << 10
	maxPageBytes   = 256 << 10
)

// Snapshot is a generation as of one commit. It keeps the generation until it
// is closed, or the store is.
type Snapshot struct {
	// State is the state of that commit. It must not be changed.
	State *State

	generation *Generation
	snapshot   *pebble.Snapshot
}

// Snapshot returns the generation as of its last commit.
func (g *Generation) Snapshot() (*Snapshot, error) {
	if !g.retain() {
		return nil, log.ErrClosed
	}
	s := &Snapshot{generation: g}
	err := g.using(func() (err error) {
		s.snapshot = g.db.NewSnapshot()
		g.snapshots.Store(s.snapshot, nil)
		s.State, err = readState(s.snapshot, g.state.Load())
		return g.translate(err)
	})
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// using calls fn while the generation is open.
func (g *Generation) using(fn func() error) error {
	g.use.RLock()
	defer g.use.RUnlock()
	if g.db == nil {
		return log.ErrClosed
	}
	return fn()
}

// Close releases the snapshot. It must be called once.
func (s *Snapshot) Close() {
	_ = s.generation.using(func() error {
		s.generation.snapshots.Delete(s.snapshot)
		return s.snapshot.Close()
	})
	s.generation.Release()
}

// Get returns a copy of the value under a key, or nil if there is none.
func (s *Snapshot) Get(space Space, key string) (value []byte, err error) {
	err = s.generation.using(func() (err error) {
		value, err = s.generation.get(s.snapshot, space, key)
		return err
	})
	return value, err
}

// Cell returns a copy of a key's cell, which may be a tombstone, or nil if it has none.
func (s *Snapshot) Cell(key string) (cell.Cell, error) {
	c, err := s.Get(Rows, key)
	if c == nil && err == nil && s.State.Tombstones > 0 {
		return s.Get(Tombstones, key)
	}
	return c, err
}

// Cells yields the rows and then the tombstones. An error is the last item.
func (s *Snapshot) Cells(ctx context.Context) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for _, space := range []Space{Rows, Tombstones} {
			for entry, err := range s.Scan(ctx, space, Bounds{}) {
				if !yield(entry, err) || err != nil {
					return
				}
			}
		}
	}
}

// Bounds select the keys from From up to, but not including, To.
type Bounds struct {
	From    string
	To      string // empty means no limit
	Reverse bool
}

// Prefix returns the bounds of the keys that start with prefix.
func Prefix(prefix string) Bounds {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			return Bounds{From: prefix, To: prefix[:i] + string([]byte{prefix[i] + 1})}
		}
	}
	return Bounds{From: prefix}
}

// Entry is a key and its value. Its bytes are lent until the next one is asked for.
type Entry struct{ Key, Value []byte }

// Scan yields the entries within bounds. An error is the last item.
func (s *Snapshot) Scan(ctx context.Context, space Space, b Bounds) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		p := newPager(space, b)
		for !p.done {
			err := context.Cause(ctx)
			if err == nil {
				err = s.generation.using(func() error { return s.generation.translate(p.fill(s.snapshot)) })
			}
			if err != nil {
				yield(Entry{}, err)
				return
			}
			for _, e := range p.entries {
				if !yield(e, nil) {
					return
				}
			}
		}
	}
}

type pager struct {
	bounds  pebble.IterOptions // of what is still to read
	reverse bool
	done    bool
	size    int
	data    []byte
	entries []Entry
}

func newPager(space Space, b Bounds) *pager {
	p := &pager{reverse: b.Reverse, size: firstPageBytes, done: b.To != "" && b.From >= b.To}
	p.bounds.LowerBound, p.bounds.UpperBound = space.key(nil, b.From), []byte{byte(space) + 1}
	if b.To != "" {
		p.bounds.UpperBound = space.key(nil, b.To)
	}
	return p
}

// fill reads the next page.
func (p *pager) fill(r pebble.Reader) error {
	it, err := r.NewIter(&p.bounds)
	if err != nil {
		return err
	}
	first, next := it.First, it.Next
	if p.reverse {
		first, next = it.Last, it.Prev
	}
	p.data, p.entries = p.data[:0], p.entries[:0]
	valid := first()
	for ; valid && len(p.data) < p.size; valid = next() {
		value, err := it.ValueAndErr()
		if err != nil {
			return errors.Join(err, it.Close())
		}
		at := len(p.data)
		p.data = append(append(p.data, it.Key()...), value...)
		keyEnd := len(p.data) - len(value)
		p.entries = append(p.entries, Entry{p.data[at+1 : keyEnd], p.data[keyEnd:]})
	}
	p.done, p.size = !valid, min(4*p.size, maxPageBytes)
	switch {
	case p.done:
	case p.reverse:
		p.bounds.UpperBound = append(append([]byte(nil), it.Key()...), 0)
	default:
		p.bounds.LowerBound = append([]byte(nil), it.Key()...)
	}
	return it.Close()
}
