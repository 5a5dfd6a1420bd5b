package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tabled/tabled/compactor"
	"github.com/tabled/tabled/log"
)

const (
	maxPartitions   = 1024
	maxBatchBytes   = 8 << 20
	maxSegmentBytes = 256 << 20
	// recordOverhead is a record's attribute byte and six varints at their
	// longest.
	recordOverhead = 36
)

// Config names a log and tunes it. Only Dir is required.
type Config struct {
	// Dir is the directory that holds the log. Its base name is the log's name.
	Dir string
	// MustExist makes [Open] fail with [log.ErrNotFound], touching nothing,
	// where it would create the log.
	MustExist bool

	// Partitions is the number of partitions of a new log, up to 1024. Zero
	// means 1. A log that exists keeps its own.
	Partitions int
	// TombstoneRetention is how long a new log keeps a tombstone, from the time
	// that it is stored. Zero means 24 hours. A log that exists keeps its own.
	TombstoneRetention time.Duration

	// SegmentBytes is the size past which a partition starts another file, up
	// to 256 MiB. Zero means 32 MiB.
	SegmentBytes int64
	// DirtyRatio is the share of a partition's full segments, from 0 to 1, that
	// must be new since the last compaction to start the next. Zero means 0.5.
	DirtyRatio float64
	// ManualCompaction leaves compaction to [Log.Compact] alone.
	ManualCompaction bool
	// CompactionMemoryBytes bounds the compactor's indexes of keys, for all
	// partitions together. More keys take more passes. Zero means 64 MiB.
	CompactionMemoryBytes int

	// Logger hears of recovery and compaction. Nil discards.
	Logger *slog.Logger
}

func (c Config) withDefaults() (Config, error) {
	switch {
	case c.Dir == "":
		return c, errors.New("the embedded log needs a directory; set Config.Dir")
	case c.Partitions < 0 || c.Partitions > maxPartitions:
		return c, fmt.Errorf("an embedded log has 1 to %d partitions, not %d", maxPartitions, c.Partitions)
	case c.TombstoneRetention < 0:
		return c, fmt.Errorf("the tombstone retention is %v; make it positive", c.TombstoneRetention)
	case c.SegmentBytes < 0 || c.SegmentBytes > maxSegmentBytes:
		return c, fmt.Errorf("a segment has 1 to %d bytes, not %d", maxSegmentBytes, c.SegmentBytes)
	case !(c.DirtyRatio >= 0 && c.DirtyRatio <= 1):
		return c, fmt.Errorf("the dirty ratio is a share from 0 to 1, not %v", c.DirtyRatio)
	case c.CompactionMemoryBytes < 0:
		return c, fmt.Errorf("the compactor's memory is %d bytes; make it positive", c.CompactionMemoryBytes)
	}
	c.Partitions = cmp.Or(c.Partitions, 1)
	c.TombstoneRetention = cmp.Or(c.TombstoneRetention, 24*time.Hour)
	c.SegmentBytes = cmp.Or(c.SegmentBytes, 32<<20)
	c.DirtyRatio = cmp.Or(c.DirtyRatio, 0.5)
	c.CompactionMemoryBytes = cmp.Or(c.CompactionMemoryBytes, compactor.DefaultMemoryBytes)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c, nil
}

func (c Config) shapedBy(opts log.CreateOptions) Config {
	c.Partitions = cmp.Or(opts.Partitions, c.Partitions)
	c.TombstoneRetention = cmp.Or(opts.TombstoneRetention, c.TombstoneRetention)
	return c
}
