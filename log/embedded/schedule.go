package embedded

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tabled/tabled/compactor"
)

const (
	// compactionInterval is how soon the background compactor looks at a log that
	// was just opened, or tries again after a failure.
	compactionInterval = 15 * time.Second
	// minShareBytes keeps the syncs of a compaction rare beside those of appends.
	minShareBytes = 64 << 10
	// purgeGrace keeps a tiny retention from overtaking every reader.
	purgeGrace = time.Minute
	// A pass that frees less than this part of what it covers is wasted.
	usefulPart = 8
	// maxPurgeSegments is the size of the largest partition that a short-lived
	// process reads just to purge tombstones.
	maxPurgeSegments = 8
)

func (l *Log) compactWhenDue() {
	ticker := time.NewTicker(compactionInterval)
	defer ticker.Stop()
	for {
		select {
		case <-l.life.Done():
			return
		case <-l.wake:
		case <-ticker.C:
		}
		// One at a time, which leaves the other cores to reads and appends.
		for _, p := range l.partitions {
			if err := l.compact(l.life, []*partition{p}, false); err != nil && l.life.Err() == nil {
				l.cfg.Logger.Error("compaction failed, and will be tried again", "dir", p.dir, "error", err)
			}
		}
	}
}

// CompactDue does now what the background compactor has yet to do. Call it before
// Close in a process that is too short-lived for that compactor. Most calls find
// nothing due, and touch no file. It stops after a pass that frees little, so it
// takes time in proportion to the space that it frees, and one pass more.
func (l *Log) CompactDue(ctx context.Context) error {
	l.hurried.Add(1)
	defer l.hurried.Add(-1)
	for _, p := range l.partitions {
		if l.cutShort() {
			break
		}
		m := p.snapshot()
		if l.grew.Load() || m.Purge.due() && m.size() <= maxPurgeSegments*l.cfg.SegmentBytes {
			if err := l.compact(ctx, []*partition{p}, false); err != nil {
				return fmt.Errorf("compact %q: %w", l.info.Name, err)
			}
		}
	}
	return l.usable(ctx)
}

// cutShort reports that a caller waits for compaction that no longer pays.
func (l *Log) cutShort() bool { return l.hurried.Load() > 0 && l.wasted.Load() }

// shareBytes is the size from which an active segment counts as dirty. The active
// segments of all partitions thus hold about one segment of superseded records.
func (l *Log) shareBytes() int64 {
	return min(max(l.cfg.SegmentBytes/int64(l.info.Partitions), minShareBytes), l.cfg.SegmentBytes)
}

// noteGrowth wakes the compactor each time that an active segment gains a share.
func (l *Log) noteGrowth(from, to int64) {
	if share := l.shareBytes(); from/share == to/share {
		return
	}
	l.grew.Store(true)
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// dirty reports whether m is due for compaction, and if so whether that takes in
// its active segment.
func (l *Log) dirty(m manifest) (due, withActive bool) {
	all := append(slices.Clip(m.Closed), m.Active)
	if m.Active.Size >= l.shareBytes() && compactor.Due(describe(all), m.progress(), l.cfg.DirtyRatio) {
		return true, true
	}
	return compactor.Due(describe(m.Closed), m.progress(), l.cfg.DirtyRatio), false
}

// purge is when a partition is compacted for the sake of its tombstones alone.
// Its times are Unix milliseconds, and zero if the partition has no tombstone.
type purge struct {
	At int64 `json:"at,omitempty"`
	// Horizon is when the last tombstone expires.
	Horizon int64 `json:"horizon,omitempty"`
}

// unknownPurge stands in where a manifest says nothing of tombstones, as those
// of earlier versions do.
func unknownPurge(retention time.Duration) *purge {
	now := time.Now()
	return &purge{At: now.Add(purgeGrace).UnixMilli(), Horizon: now.Add(retention).UnixMilli()}
}

func (p *purge) due() bool { return p.At != 0 && p.At <= time.Now().UnixMilli() }

// with returns the purge of a partition that has one more tombstone.
func (p *purge) with(horizon time.Time) *purge {
	next := purge{At: p.At, Horizon: max(p.Horizon, horizon.UnixMilli())}
	if next.At == 0 {
		next.At = horizon.Add(purgeGrace).UnixMilli()
	}
	return &next
}

// after returns the purge that follows a compaction which began at start. It waits
// for all the tombstones that are left, so that steady deletes cost one compaction
// for each retention, and never more than a tenth of the time.
func (p *purge) after(start time.Time, whole bool) *purge {
	if whole && p.Horizon <= start.UnixMilli() {
		return &purge{}
	}
	pause := max(purgeGrace, 10*time.Since(start))
	return &purge{At: max(p.Horizon, time.Now().UnixMilli()) + pause.Milliseconds(), Horizon: p.Horizon}
}

// postponePurge records a compaction that took in the active segment.
func (p *partition) postponePurge(start time.Time, whole bool) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	m := p.state
	if m.Purge.At == 0 {
		return nil
	}
	m.Purge = m.Purge.after(start, whole)
	return p.save(m)
}
