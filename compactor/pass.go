package compactor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tabled/tabled/internal/logio"

	"github.com/tabled/tabled/internal/logio/batch"
	"github.com/tabled/tabled/log"
)

// Store holds the segments of one partition.
type Store interface {
	// Scan calls fn with each batch of an old segment, in order, and returns
	// fn's first error. fn borrows the batch.
	Scan(ctx context.Context, segment Segment, fn func(batch []byte) error) error
	// Create starts a new segment beside the old ones, of which one may have
	// the same base. Each Write is one whole batch.
	Create(base int64) (io.WriteCloser, error)
}

// Options tune a [Pass]. The zero value works.
type Options struct {
	// MemoryBudget is how many bytes a pass may use for keys and offsets, give or
	// take those of one batch. Zero means 64 MiB, and at most 1 GiB is used.
	MemoryBudget int
	// SegmentBytes is the size at which a new segment ends. Old ones of under
	// half that size are merged. Zero means 32 MiB.
	SegmentBytes int64
}

// errEnough ends a scan early.
var errEnough = errors.New("enough")

// Pass cleans as many of the segments as its memory allows, and returns the
// segments and the progress that must replace the given ones, all at once or
// not at all. Each is either an old segment or one that Pass created. Repeat
// until [Progress.Cleaned] reaches the end of the last segment.
//
// The latest record of each key survives, as do records without a key. A
// tombstone survives until its batch's delete horizon, if it has one.
// Transactional batches are [log.ErrFormat].
func Pass(ctx context.Context, store Store, segments []Segment, done Progress, opts Options) ([]Segment, Progress, error) {
	p := pass{
		store: store, done: done, now: logio.CompactionTime(ctx), segmentBytes: cmp.Or(opts.SegmentBytes, 32<<20),
		index: newIndex(), replaced: offsetSet{base: unplaced},
	}
	if err := p.learn(ctx, segments, min(cmp.Or(opts.MemoryBudget, 64<<20), 1<<30)); err != nil {
		return nil, done, err
	}
	if err := errors.Join(p.rewrite(ctx, segments), p.finishSegment()); err != nil {
		return nil, done, err
	}
	return p.result, p.done, nil
}

type pass struct {
	store        Store
	now          time.Time
	segmentBytes int64
	index        *index
	replaced     offsetSet // of the records that were indexed, those that lost their entry
	done         Progress
	decoder      batch.Decoder
	encoded      []byte
	result       []Segment
	out          io.WriteCloser // of the last of result, while it grows
}

// learn indexes the keys from done.Cleaned on, and moves that past them.
func (p *pass) learn(ctx context.Context, segments []Segment, memory int) error {
	for _, s := range segments {
		if s.Next <= p.done.Cleaned {
			continue
		}
		err := p.store.Scan(ctx, s, func(data []byte) error {
			h, records, err := p.decoder.Decode(data)
			if err != nil || h.NextOffset() <= p.done.Cleaned {
				return err
			}
			if h.Transactional() || h.Control() {
				return fmt.Errorf("%w: the batch at offset %d is transactional, and cannot be compacted here", log.ErrFormat, h.BaseOffset)
			}
			if p.replaced.base == unplaced {
				p.replaced.base = h.BaseOffset
			} else if int64(p.index.size())+p.replaced.sizeTo(h.NextOffset()) >= int64(memory) {
				return errEnough
			}
			p.learnRecords(records)
			p.done.Cleaned = h.NextOffset()
			return nil
		})
		if errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
		p.done.Cleaned = s.Next
	}
	return nil
}

func (p *pass) learnRecords(records []log.Record) {
	for i := range records {
		r := &records[i]
		if r.Key == nil {
			continue
		}
		offset := r.Offset.Int64()
		if previous := p.index.set(r.Key, offset); previous >= 0 {
			p.replaced.add(previous)
			p.done.Superseded = max(p.done.Superseded, offset+1)
		}
	}
}

func (p *pass) rewrite(ctx context.Context, segments []Segment) error {
	for i, s := range segments {
		if p.replaced.hasAll(s.Base, s.Next) {
			continue
		}
		alone := p.out == nil && i == len(segments)-1
		stays := s.Base >= p.done.Cleaned
		var err error
		if !stays && (alone || s.Size >= p.segmentBytes/2) {
			if stays, err = p.intact(ctx, s); err != nil {
				return err
			}
		}
		if stays {
			err = p.finishSegment()
			p.result = append(p.result, s)
		} else {
			err = p.store.Scan(ctx, s, p.copySurvivors)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// intact reports whether every record of s survives.
func (p *pass) intact(ctx context.Context, s Segment) (bool, error) {
	err := p.store.Scan(ctx, s, func(data []byte) error {
		h, kept, err := p.survivors(data)
		if err == nil && len(kept) < int(h.Count) {
			return errEnough
		}
		return err
	})
	if errors.Is(err, errEnough) {
		return false, nil
	}
	return err == nil, err
}

// survivors returns what stays of a batch, and notes what goes in p.done.
func (p *pass) survivors(data []byte) (batch.Header, []log.Record, error) {
	h, records, err := p.decoder.Decode(data)
	if err != nil || h.BaseOffset >= p.done.Cleaned {
		// Past Cleaned a tombstone may still hide an earlier record.
		return h, records, err
	}
	horizon := deleteHorizon(h)
	kept := records[:0]
	for i := range records {
		r := &records[i]
		switch {
		case p.superseded(r):
		case expired(r, horizon, p.now):
			p.done.Purged = max(p.done.Purged, r.Offset.Int64()+1)
		default:
			kept = append(kept, *r)
		}
	}
	return h, kept, nil
}

// superseded reports whether the pass has seen a later record of r's key. Only
// a record that an earlier pass cleaned needs a look at the index.
func (p *pass) superseded(r *log.Record) bool {
	if offset := r.Offset.Int64(); offset >= p.replaced.base {
		return p.replaced.has(offset)
	}
	if r.Key == nil {
		return false
	}
	latest := p.index.latest(r.Key)
	p.done.Superseded = max(p.done.Superseded, latest+1)
	return latest >= 0
}

func (p *pass) copySurvivors(data []byte) error {
	if h, err := batch.ParseHeader(data); err == nil && p.replaced.hasAll(h.BaseOffset, h.NextOffset()) {
		// Nothing is dropped on the word of a damaged header.
		_, err := batch.Verify(data)
		return err
	}
	h, kept, err := p.survivors(data)
	if err != nil || len(kept) == 0 {
		return err
	}
	if len(kept) < int(h.Count) {
		if p.encoded, err = batch.Rewrite(p.encoded[:0], h, kept, deleteHorizon(h)); err != nil {
			return err
		}
		data = p.encoded
	}
	if p.out == nil {
		out, err := p.store.Create(h.BaseOffset)
		if err != nil {
			return err
		}
		p.out, p.result = out, append(p.result, Segment{Base: h.BaseOffset})
	}
	if _, err := p.out.Write(data); err != nil {
		return err
	}
	s := &p.result[len(p.result)-1]
	s.Next = h.NextOffset()
	if s.Size += int64(len(data)); s.Size >= p.segmentBytes {
		return p.finishSegment()
	}
	return nil
}

func (p *pass) finishSegment() error {
	out := p.out
	if out == nil {
		return nil
	}
	p.out = nil
	return out.Close()
}

func deleteHorizon(h batch.Header) time.Time {
	if horizon, ok := h.DeleteHorizon(); ok {
		return horizon
	}
	return time.Time{}
}
