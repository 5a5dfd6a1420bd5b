package embedded

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/tabled/tabled/compactor"
)

// inParallel is the most partitions that [Log.Compact] works on at once. Even on
// one core that pays, since one partition's syncs overlap with another's work.
const inParallel = 4

// Compact implements [log.Compactor]. Reads and appends go on meanwhile. An
// error or a crash loses nothing, and leaves each partition as it was after a
// whole pass of the compactor.
func (l *Log) Compact(ctx context.Context) error {
	if err := l.usable(ctx); err != nil {
		return err
	}
	if err := l.compact(ctx, l.partitions, true); err != nil {
		return fmt.Errorf("compact %q: %w", l.info.Name, err)
	}
	return nil
}

// compact cleans all that is written to the partitions if forced, and else
// what is due. One that fails stops no other.
func (l *Log) compact(ctx context.Context, partitions []*partition, forced bool) error {
	if err := l.acquire(ctx, l.compacting); err != nil {
		return err
	}
	defer func() { <-l.compacting }()
	workers := min(len(partitions), inParallel)
	memory := budget{l.cfg.CompactionMemoryBudget, workers, semaphore.NewWeighted(int64(workers))}
	var group errgroup.Group
	group.SetLimit(workers)
	for _, p := range partitions {
		group.Go(func() error { return p.compact(ctx, forced, memory) })
	}
	return group.Wait()
}

// budget divides the compactor's memory into equal shares.
type budget struct {
	bytes, shares int
	free          *semaphore.Weighted
}

// withShares waits for some shares, and calls fn with their size.
func (b budget) withShares(ctx context.Context, shares int, fn func(bytes int) error) error {
	if err := b.free.Acquire(ctx, int64(shares)); err != nil {
		return err
	}
	defer b.free.Release(int64(shares))
	return fn(max(1, b.bytes/b.shares*shares))
}

func (p *partition) compact(ctx context.Context, forced bool, memory budget) error {
	l := p.log
	if err := l.usable(ctx); err != nil || !forced && l.cutShort() {
		return err
	}
	start, m := time.Now(), p.snapshot()
	purging := forced || m.Purge.due()
	due, withActive := l.dirty(m)
	if !due && !purging {
		return nil
	}
	if purging || withActive {
		if err := p.roll(); err != nil {
			return err
		}
	}
	whole, err := p.runPasses(ctx, forced, memory)
	if err != nil || !purging {
		return err
	}
	return p.postponePurge(start, whole)
}

// runPasses reports whether it has cleaned all the segments that were closed.
func (p *partition) runPasses(ctx context.Context, forced bool, memory budget) (whole bool, err error) {
	l, m := p.log, p.snapshot()
	if len(m.Closed) == 0 {
		return true, nil
	}
	start, end := time.Now(), m.Closed[len(m.Closed)-1].Next
	defer func() { l.compactions.add(start, err) }()
	// Each pass reads again what the earlier ones cleaned, so a partition that
	// outgrows one share takes them all.
	for passes, shares := 1, 1; ; passes, shares = passes+1, memory.shares {
		if err := memory.withShares(ctx, shares, func(bytes int) error { return p.runPass(ctx, m, bytes) }); err != nil {
			return false, err
		}
		if m = p.snapshot(); m.Cleaned >= end || !forced && l.cutShort() {
			l.cfg.Logger.Info("compacted", "dir", p.dir, "offset", m.Cleaned, "passes", passes, "took", time.Since(start))
			return m.Cleaned >= end, nil
		}
	}
}

// bytesBelow returns the size of the segments that start below an offset.
func bytesBelow(segments []segment, offset int64) (size int64) {
	for _, s := range segments {
		if s.Base < offset {
			size += s.Size
		}
	}
	return size
}

func describe(segments []segment) []compactor.Segment {
	described := make([]compactor.Segment, len(segments))
	for i, s := range segments {
		described[i] = compactor.Segment{Base: s.Base, Next: s.Next, Size: s.Size}
	}
	return described
}

func (p *partition) runPass(ctx context.Context, m manifest, memoryBytes int) error {
	store := &passStore{p: p, pass: newID(), old: map[int64]segment{}, created: map[int64]bool{}}
	for _, s := range m.Closed {
		store.old[s.Base] = s
	}
	opts := compactor.Options{MemoryBudget: memoryBytes, SegmentBytes: p.log.cfg.SegmentBytes}
	result, done, err := compactor.Pass(ctx, store, describe(m.Closed), m.progress(), opts)
	if err == nil && len(store.created) > 0 {
		err = p.log.fs.SyncDir(p.dir)
	}
	if err != nil {
		return errors.Join(err, store.discard())
	}
	cleaned := make([]segment, len(result))
	for i, s := range result {
		if cleaned[i] = store.old[s.Base]; store.created[s.Base] {
			cleaned[i] = segment{Base: s.Base, Next: s.Next, Size: s.Size, Pass: store.pass}
		}
	}
	covered := bytesBelow(m.Closed, done.Cleaned)
	p.log.wasted.Store(covered-bytesBelow(cleaned, done.Cleaned) < covered/usefulPart)
	if done == m.progress() && slices.Equal(cleaned, m.Closed) {
		return nil
	}
	return p.install(store, cleaned, done)
}

// install puts cleaned in place of the segments that the pass was given.
func (p *partition) install(store *passStore, cleaned []segment, done compactor.Progress) error {
	p.writing.Lock()
	p.files.Lock()
	defer p.files.Unlock()
	m := p.state
	m.Closed = slices.Concat(cleaned, m.Closed[len(store.old):])
	m.Cleaned, m.Superseded, m.Purged = done.Cleaned, done.Superseded, done.Purged
	err := p.save(m)
	// The new files may go only when the stored manifest surely lacks them.
	undone := err != nil && p.save(p.state) == nil
	p.writing.Unlock()
	if undone {
		return errors.Join(err, store.discard())
	} else if err != nil {
		return err
	}
	for _, s := range cleaned {
		if s.Pass == store.pass {
			p.staged[s] = true
		}
	}
	p.tidy(m)
	return nil
}
