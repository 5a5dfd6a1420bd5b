package compactor

import "math"

// offsetSet is a set of offsets from base on, at a bit for each.
type offsetSet struct {
	base  int64
	words []uint64
}

// unplaced is the base of a set that has none yet, and so lies past any offset.
const unplaced = math.MaxInt64

// sizeTo returns the most bytes that offsets below next can take. It counts
// them thrice, for the moment at which the words move to a larger array.
func (s *offsetSet) sizeTo(next int64) int64 { return (next - s.base) / 8 * 3 }

func (s *offsetSet) add(offset int64) {
	i := uint64(offset - s.base)
	for uint64(len(s.words)) <= i/64 {
		s.words = append(s.words, 0)
	}
	s.words[i/64] |= 1 << (i % 64)
}

func (s *offsetSet) has(offset int64) bool {
	i := uint64(offset - s.base)
	return i/64 < uint64(len(s.words)) && s.words[i/64]&(1<<(i%64)) != 0
}

// hasAll reports whether the set has every offset from first up to next.
func (s *offsetSet) hasAll(first, next int64) bool {
	for first < next && s.has(first) {
		first++
	}
	return first == next
}
