// Package compactor removes the superseded records and the expired tombstones
// from one partition's segments of Kafka record batches. It never changes an
// offset, or moves a record to another batch.
//
// [Due] says when to run, and [Pass] writes the new segments. The owner of the
// segments, such as package embedded, puts them in place of the old ones.
//
// A program that only uses tables does not need this package. To compact a log on
// demand, see [log.Compactor].
package compactor

import (
	"time"

	"github.com/tabled/tabled/log"
)

// Segment describes a run of batches that no longer grows.
type Segment struct {
	// Base is at or before its first offset, and Next is past its last.
	Base, Next int64
	// Size is its length in bytes.
	Size int64
}

// Progress is what compaction has done to a partition so far. Its offsets never
// decrease. The zero value describes a partition that was never compacted.
type Progress struct {
	// Cleaned is the offset below which no key has two records.
	Cleaned int64
	// Superseded is past every record in whose favour another was removed.
	Superseded int64
	// Purged is past every tombstone that was removed for its age.
	Purged int64
}

// Due reports whether the segments that are not yet cleaned hold at least the
// share ratio of all bytes.
func Due(segments []Segment, done Progress, ratio float64) bool {
	var dirty, total int64
	for _, s := range segments {
		total += s.Size
		if s.Next > done.Cleaned {
			dirty += s.Size
		}
	}
	return dirty > 0 && float64(dirty) >= ratio*float64(total)
}

// expired reports whether r is a tombstone that may go. horizon is its batch's
// delete horizon, or zero.
func expired(r *log.Record, horizon, now time.Time) bool {
	return r.Key != nil && r.Value == nil && !horizon.IsZero() && !now.Before(horizon)
}
