package cell

import (
	"bytes"
	"cmp"
	"slices"
)

// Merge appends to dst the cell that holds the sources of both a and b. Within
// a partition the later offset wins. Across partitions the later time wins,
// tombstones included, and then the higher partition. The result does not
// depend on the order in which cells are merged.
func Merge(dst, a, b []byte) []byte {
	if (a[0]|b[0])&flagList == 0 {
		x, y := Cell(a).ID(), Cell(b).ID()
		if x.Partition == y.Partition {
			return appendLater(dst, a, b, x.Offset.Compare(y.Offset) > 0)
		}
	}
	sources := Cell(a).sources()
	for _, s := range Cell(b).sources() {
		id := s.ID()
		i := slices.IndexFunc(sources, func(c Cell) bool { return c.ID().Partition == id.Partition })
		if i < 0 {
			sources = append(sources, s)
		} else {
			sources[i] = Merge(nil, sources[i], s)
		}
	}
	slices.SortFunc(sources, func(c, d Cell) int {
		x, y := c.decode(false), d.decode(false)
		return cmp.Or(y.Time.Compare(x.Time), cmp.Compare(y.ID.Partition, x.ID.Partition))
	})
	dst = append(dst, flagList)
	for _, s := range sources {
		dst = appendBytes(dst, s)
	}
	return dst
}

// appendLater appends one of two sources of one partition.
func appendLater(dst []byte, a, b Cell, aIsLater bool) []byte {
	flags := a[0] | b[0]
	if flags&flagLogKey != 0 && ((a[0]^b[0])&flagLogKey != 0 || !bytes.Equal(a.decode(false).LogKey, b.decode(false).LogKey)) {
		flags |= flagMixed
	}
	if aIsLater {
		b = a
	}
	at := len(dst)
	dst = append(dst, b...)
	dst[at] |= flags & flagMixed
	return dst
}

// Contested reports whether the row has a second source that could outlive the
// winner: a value in another partition, or another log key.
func (c Cell) Contested() bool {
	if c == nil || c[0]&(flagList|flagMixed) == 0 {
		return false
	}
	for i, s := range c.sources() {
		if s[0]&flagMixed != 0 || i > 0 && s.Live() {
			return true
		}
	}
	return false
}

func (c Cell) sources() []Cell {
	if c[0]&flagList == 0 {
		return []Cell{c}
	}
	var sources []Cell
	for r := reader(c[1:]); len(r) > 0; {
		sources = append(sources, r.bytes())
	}
	return sources
}

// SameRow reports whether a reader would see no difference between a and b.
func SameRow(a, b Cell) bool {
	if !a.Live() || !b.Live() {
		return a.Live() == b.Live()
	}
	a, b = a.winner(), b.winner()
	return (a[0]^b[0])&^flagMixed == 0 && bytes.Equal(a[1:], b[1:])
}

// Counts are the totals over a view's cells.
type Counts struct {
	Rows       int64 `json:"rows"`
	Tombstones int64 `json:"tombstones"`
	Contested  int64 `json:"contested"`
	Failed     int64 `json:"failed"`
	// Expiring counts the rows that have a deadline, and BadDeadlines those with a malformed one.
	Expiring     int64 `json:"expiring,omitzero"`
	BadDeadlines int64 `json:"bad_deadlines,omitzero"`
}

// Add counts c n times, where n is 1 or -1.
func (t *Counts) Add(c Cell, n int64) {
	if c == nil {
		return
	}
	flags := c.winner()[0]
	if flags&flagDeleted != 0 {
		t.Tombstones += n
	} else {
		t.Rows += n
	}
	if flags&flagFailed != 0 {
		t.Failed += n
	}
	if c.Contested() {
		t.Contested += n
	}
	if flags&flagHeaders == 0 {
		return
	}
	if deadline, malformed := c.deadline(); malformed {
		t.BadDeadlines += n
	} else if deadline != 0 {
		t.Expiring += n
	}
}

// Plus returns the sum of two totals.
func (t Counts) Plus(u Counts) Counts {
	return Counts{t.Rows + u.Rows, t.Tombstones + u.Tombstones, t.Contested + u.Contested, t.Failed + u.Failed, t.Expiring + u.Expiring, t.BadDeadlines + u.BadDeadlines}
}
