package log

import (
	"cmp"
	"iter"
	"slices"
)

// Position is a place in a log: for each partition, the offset of the next
// record to read. A partition that it lacks is at its start, so the zero
// Position is the start of any log. A Position is immutable, and prints as a
// URL-safe token that [ParsePosition] reads.
type Position struct {
	logID string
	marks []mark // by partition
}

type mark struct {
	partition  int
	next       Offset
	checkpoint string
}

// Start returns the start of the log whose [Info.ID] is logID.
func Start(logID string) Position { return Position{logID: logID} }

// LogID returns the identity of p's log, or "" if p names none.
func (p Position) LogID() string { return p.logID }

// IsZero reports whether p is the zero Position.
func (p Position) IsZero() bool { return p.logID == "" && len(p.marks) == 0 }

// Offset returns the offset of the next record to read in a partition.
func (p Position) Offset(partition int) Offset { return p.mark(partition).next }

// Checkpoint returns a partition's [Batch.Checkpoint], or "" if p has none.
func (p Position) Checkpoint(partition int) string { return p.mark(partition).checkpoint }

// Offsets yields the partitions that p names, in order, with their offsets.
func (p Position) Offsets() iter.Seq2[int, Offset] {
	return func(yield func(int, Offset) bool) {
		for _, m := range p.marks {
			if !yield(m.partition, m.next) {
				return
			}
		}
	}
}

// With returns p with one partition moved.
func (p Position) With(partition int, next Offset, checkpoint string) Position {
	i, found := p.find(partition)
	rest := p.marks[i:]
	if found {
		rest = rest[1:]
	}
	return Position{p.logID, slices.Concat(p.marks[:i], []mark{{partition, next, checkpoint}}, rest)}
}

// Merge returns the later of p and q in each partition. They must be positions
// of one log.
func (p Position) Merge(q Position) Position {
	p.logID = cmp.Or(p.logID, q.logID)
	for _, m := range q.marks {
		if i, found := p.find(m.partition); !found || m.next.Compare(p.marks[i].next) > 0 {
			p = p.With(m.partition, m.next, m.checkpoint)
		}
	}
	return p
}

// Equal reports whether p and q print as the same token, checkpoints and all.
func (p Position) Equal(q Position) bool {
	return p.logID == q.logID && slices.Equal(p.marks, q.marks)
}

// Covers reports whether p is at or past q in every partition. It is false if
// the two name different logs. One that names no log is compared by its offsets.
func (p Position) Covers(q Position) bool {
	if p.logID != "" && q.logID != "" && p.logID != q.logID {
		return false
	}
	for _, m := range q.marks {
		if p.Offset(m.partition).Compare(m.next) < 0 {
			return false
		}
	}
	return true
}

func (p Position) mark(partition int) mark {
	if i, found := p.find(partition); found {
		return p.marks[i]
	}
	return mark{}
}

func (p Position) find(partition int) (int, bool) {
	return slices.BinarySearchFunc(p.marks, partition, func(m mark, partition int) int {
		return cmp.Compare(m.partition, partition)
	})
}
