package logio

import (
	"context"
	"math"
	"time"
)

type purgeKey struct{}

// WithPurge makes a compaction remove every tombstone, whatever its age.
func WithPurge(ctx context.Context) context.Context { return context.WithValue(ctx, purgeKey{}, true) }

// CompactionTime returns the time that a compaction judges the age of tombstones by.
func CompactionTime(ctx context.Context) time.Time {
	if ctx.Value(purgeKey{}) != nil {
		return time.UnixMilli(math.MaxInt64)
	}
	return time.Now()
}
