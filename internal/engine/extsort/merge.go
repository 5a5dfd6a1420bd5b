package extsort

import (
	"bytes"
	"context"
	"math"
	"slices"
	"sort"
)

// A range of fewer blocks is not worth a goroutine and a file of its own.
const minRangeBlocks = 64

// Range is a stretch of the sorted pairs. Ranges may be consumed concurrently.
type Range struct {
	sorter   *Sorter
	runs     []*run
	from, to []byte // to is excluded
}

// split cuts the keys of runs into at most n ranges of about equal size.
func (s *Sorter) split(runs []*run, n int) []Range {
	var firsts [][]byte
	var last []byte
	for _, r := range runs {
		for _, b := range r.blocks {
			firsts = append(firsts, b.first)
		}
		if bytes.Compare(r.last, last) > 0 {
			last = r.last
		}
	}
	slices.SortFunc(firsts, bytes.Compare)
	firsts = slices.CompactFunc(firsts, bytes.Equal)

	var ranges []Range
	step := max((len(firsts)+n-1)/n, minRangeBlocks)
	for i := 0; i < len(firsts); i += step {
		to := append(slices.Clip(last), 0)
		if i+step < len(firsts) {
			to = firsts[i+step]
		}
		ranges = append(ranges, Range{s, runs, firsts[i], to})
	}
	return ranges
}

// Each calls fn with the range's pairs in key order, once for each key. fn
// borrows its arguments.
func (r Range) Each(ctx context.Context, fn func(key, value []byte) error) error {
	t, err := r.tournament()
	if err != nil {
		return err
	}
	defer t.release()
	var kept []byte
	var spare [2][]byte
	for n := 0; t.winner().key != nil; n++ {
		if n%4096 == 0 && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		c := t.winner()
		key, value := c.key, c.value
		if len(c.rest) == 0 { // its next block may take the place of this one
			kept = append(append(kept[:0], key...), value...)
			key, value = kept[:len(key)], kept[len(key):]
		}
		prefix := t.nodes[0].prefix
		for {
			if err := t.advance(); err != nil {
				return err
			}
			if c = t.winner(); t.nodes[0].prefix != prefix || !bytes.Equal(c.key, key) {
				break
			}
			value = r.sorter.opts.Combine(spare[0][:0], value, c.value)
			spare[0], spare[1] = spare[1], value
		}
		if err := fn(key, value); err != nil {
			return err
		}
	}
	return nil
}

// cursor reads one run within a range.
type cursor struct {
	run        *run
	blocks     []block // still to load
	rest       []byte  // of the current block
	buffer     []byte
	key, value []byte // key is nil at the end
	cold       int    // the bytes at the end of rest that prefetch has yet to touch
	touched    byte   // keeps the compiler from dropping its loads
}

func (c *cursor) next(file *spillFile, to []byte) error {
	if len(c.rest) == 0 {
		if len(c.blocks) == 0 {
			c.key = nil
			return nil
		}
		b := c.blocks[0]
		c.blocks = c.blocks[1:]
		if c.run.data != nil {
			c.rest = c.run.data[b.at:][:b.size]
		} else {
			var err error
			if c.buffer, err = file.read(c.buffer, b); err != nil {
				return err
			}
			c.rest = c.buffer
		}
		c.cold = len(c.rest)
	}
	if len(c.rest) < c.cold+2*cacheLine {
		c.prefetch()
	}
	c.key, c.value, c.rest = cutPair(c.rest)
	// Only the last block can reach past the range.
	if len(c.blocks) == 0 && bytes.Compare(c.key, to) >= 0 {
		c.key = nil
	}
	return nil
}

// prefetch touches the next pairs. A processor follows too few runs at once to do that
// itself, and these loads miss the cache together instead of one by one.
func (c *cursor) prefetch() {
	ahead, touched := c.rest[len(c.rest)-min(c.cold, len(c.rest)):], c.touched
	for i := 0; i < min(len(ahead), prefetchBytes); i += cacheLine {
		touched += ahead[i]
	}
	c.cold, c.touched = max(len(ahead)-prefetchBytes, 0), touched
}

// tournament is a tree of losers over the cursors of a range.
type tournament struct {
	Range
	cursors []cursor
	nodes   []player // nodes[0] is the winner, and the rest are the losers
	shared  int      // leading bytes that all keys of the range have in common
}

// player is a cursor with enough of its key to settle most matches.
type player struct {
	prefix uint64
	cursor int
}

func (r Range) tournament() (*tournament, error) {
	n := len(r.runs)
	t := &tournament{Range: r, cursors: make([]cursor, n), nodes: make([]player, n), shared: CommonPrefix(r.from, r.to)}
	winners := make([]player, 2*n)
	for i, run := range r.runs {
		before := func(key []byte) int {
			return sort.Search(len(run.blocks), func(b int) bool { return bytes.Compare(run.blocks[b].first, key) >= 0 })
		}
		c := &t.cursors[i]
		if c.run = run; run.data == nil {
			c.buffer = r.sorter.takeBuffer()
		}
		if bytes.Compare(run.last, r.from) >= 0 {
			c.blocks = run.blocks[max(before(r.from)-1, 0):before(r.to)]
		}
		for {
			if err := c.next(&r.sorter.spill, r.to); err != nil {
				return nil, err
			}
			if c.key == nil || bytes.Compare(c.key, r.from) >= 0 {
				break
			}
		}
		winners[n+i] = t.player(i)
	}
	for i := n - 1; i > 0; i-- {
		a, b := winners[2*i], winners[2*i+1]
		if b.prefix < a.prefix || b.prefix == a.prefix && t.breakTie(b, a) {
			a, b = b, a
		}
		winners[i], t.nodes[i] = a, b
	}
	t.nodes[0] = winners[1]
	return t, nil
}

// release leaves the cursors' buffers to the next range.
func (t *tournament) release() {
	for i := range t.cursors {
		if c := &t.cursors[i]; c.run.data == nil {
			t.sorter.keepBuffer(c.buffer)
		}
	}
}

func (t *tournament) winner() *cursor { return &t.cursors[t.nodes[0].cursor] }

func (t *tournament) player(i int) player {
	key := t.cursors[i].key
	if key == nil {
		return player{math.MaxUint64, i} // no key has this prefix
	}
	return player{prefixOf(key[t.shared:]), i}
}

// advance moves the winner to its next pair, and replays its matches.
func (t *tournament) advance() error {
	i := t.nodes[0].cursor
	if err := t.cursors[i].next(&t.sorter.spill, t.to); err != nil {
		return err
	}
	p := t.player(i)
	for node := (i + len(t.nodes)) / 2; node > 0; node /= 2 {
		q := t.nodes[node]
		beaten := q.prefix < p.prefix
		if q.prefix == p.prefix {
			beaten = t.breakTie(q, p)
		}
		if beaten {
			p, q = q, p
		}
		t.nodes[node] = q
	}
	t.nodes[0] = p
	return nil
}

// breakTie reports whether a comes before b, whose prefix is the same.
func (t *tournament) breakTie(a, b player) bool {
	return bytes.Compare(t.cursors[a.cursor].key, t.cursors[b.cursor].key) < 0
}
