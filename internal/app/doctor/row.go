package doctor

import (
	"bytes"
	"slices"

	"github.com/tabled/tabled/internal/engine/cell"
)

// appendSortKey appends the row's key, with a one after each zero byte, then two
// zeros, then the origin: a zero, or a one and a log key that differs. The sort thus
// keeps what a compactor keeps, one record for each log key in each partition,
// and brings the sources of a row together, in the order of the rows.
func appendSortKey(dst, rowKey, logKey []byte) []byte {
	for _, b := range rowKey {
		if dst = append(dst, b); b == 0 {
			dst = append(dst, 1)
		}
	}
	if bytes.Equal(rowKey, logKey) {
		return append(dst, 0, 0, 0)
	}
	return append(append(dst, 0, 0, 1), logKey...)
}

// splitSortKey appends the row's key to dst.
func splitSortKey(dst, sortKey []byte) (rowKey, origin []byte) {
	for {
		zero := bytes.IndexByte(sortKey, 0)
		if dst = append(dst, sortKey[:zero]...); sortKey[zero+1] == 0 {
			return dst, sortKey[zero+2:]
		}
		dst, sortKey = append(dst, 0), sortKey[zero+2:]
	}
}

// row is a key of the table, and the records of it that a compactor keeps.
type row struct {
	key []byte
	// Each has its LogKey, and as its Value a note, or nil for a delete.
	sources []cell.Source
	held    []byte // what those point into
}

func (r *row) reset() { r.sources, r.held = r.sources[:0], r.held[:0] }

func (r *row) add(key, origin, value []byte) {
	r.key = r.hold(key)
	logKey := r.key
	if origin[0] != 0 {
		logKey = r.hold(origin[1:])
	}
	for _, s := range cell.Cell(r.hold(value)).Sources() {
		s.LogKey = logKey
		r.sources = append(r.sources, s)
	}
}

// hold returns a copy of b, never nil, that lasts until the next reset.
func (r *row) hold(b []byte) []byte {
	r.held = append(slices.Grow(r.held, 1), b...)
	return r.held[len(r.held)-len(b):]
}

// latestIn returns the row's last record in a partition that has one.
func (r *row) latestIn(partition int) *cell.Source {
	var latest *cell.Source
	for i := range r.sources {
		if s := &r.sources[i]; s.ID.Partition == partition && (latest == nil || s.ID.Offset.Compare(latest.ID.Offset) > 0) {
			latest = s
		}
	}
	return latest
}

// winner returns the source that a view shows, by the rule that views use.
func (r *row) winner() *cell.Source {
	if len(r.sources) == 1 {
		return &r.sources[0]
	}
	merged := cell.Append(nil, &r.sources[0])
	for i := range r.sources[1:] {
		merged = cell.Merge(nil, merged, cell.Append(nil, &r.sources[i+1]))
	}
	return r.latestIn(cell.Cell(merged).ID().Partition)
}

// older returns the values that lose, but that compaction will never remove.
func (r *row) older() []cell.Source {
	var older []cell.Source
	winner := r.winner()
	for _, s := range r.sources {
		if s.Value != nil && s.ID != winner.ID {
			older = append(older, s)
		}
	}
	return older
}
