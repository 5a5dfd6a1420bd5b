package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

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
	// IfMissing shapes the log that [Open] creates, as the options of [Create] do.
	// A log that exists keeps its own shape.
	IfMissing log.CreateOptions

	// SegmentBytes is the size past which a partition starts another file, up
	// to 256 MiB. Zero means 32 MiB.
	SegmentBytes int64
	// DirtyRatio is the share of a partition's bytes, from 0 to 1, that
	// must be new since the last compaction to start the next. Zero means 0.5.
	DirtyRatio float64
	// ManualCompaction leaves compaction to [Log.Compact] alone.
	ManualCompaction bool
	// CompactionMemoryBudget is how many bytes the compactor may use for keys, in
	// all partitions together. More keys take more passes. Zero means 64 MiB.
	CompactionMemoryBudget int

	// Logger hears of recovery and compaction. Nil discards.
	Logger *slog.Logger
}

func (c Config) withDefaults() (Config, error) {
	switch {
	case c.Dir == "":
		return c, errors.New("the embedded log needs a directory; set Config.Dir")
	case c.IfMissing.Partitions < 0 || c.IfMissing.Partitions > maxPartitions:
		return c, fmt.Errorf("an embedded log has 1 to %d partitions, not %d", maxPartitions, c.IfMissing.Partitions)
	case c.IfMissing.TombstoneRetention < 0:
		return c, fmt.Errorf("the tombstone retention is %v; make it positive", c.IfMissing.TombstoneRetention)
	case c.SegmentBytes < 0 || c.SegmentBytes > maxSegmentBytes:
		return c, fmt.Errorf("a segment has 1 to %d bytes, not %d", maxSegmentBytes, c.SegmentBytes)
	case !(c.DirtyRatio >= 0 && c.DirtyRatio <= 1):
		return c, fmt.Errorf("the dirty ratio is a share from 0 to 1, not %v", c.DirtyRatio)
	case c.CompactionMemoryBudget < 0:
		return c, fmt.Errorf("the compactor's memory is %d bytes; make it positive", c.CompactionMemoryBudget)
	}
	c.IfMissing.Partitions = cmp.Or(c.IfMissing.Partitions, 1)
	c.IfMissing.TombstoneRetention = cmp.Or(c.IfMissing.TombstoneRetention, 24*time.Hour)
	c.SegmentBytes = cmp.Or(c.SegmentBytes, 32<<20)
	c.DirtyRatio = cmp.Or(c.DirtyRatio, 0.5)
	c.CompactionMemoryBudget = cmp.Or(c.CompactionMemoryBudget, 64<<20)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c, nil
}
