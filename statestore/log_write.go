package statestore

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func (b *logBackend) apply(ctx context.Context, w *write) (receipt, error) {
	turn := b.turns[maphash.String(b.seed, w.component)%uint64(len(b.turns))]
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return receipt{}, context.Cause(ctx)
	}
	return retry(ctx, func() (r receipt, again bool, err error) {
		pinned, err := b.refresh(ctx)
		if err != nil {
			return r, false, err
		}
		p, err := b.plan(ctx, w)
		if err == nil && !pinned {
			err = b.writePin(ctx)
		}
		if err != nil {
			return r, false, err
		}
		r.version = p.header.visible()
		r.position, err = b.writer.PatchIf(context.WithValue(ctx, receiptKey{}, &r), b.view, p.rows,
			map[string]table.Condition{headerKey(w.component): p.condition})
		// A write that expects a version tries again too, to learn the one that won.
		return r, lostRace(err), err
	})
}

type receiptKey struct{}

// fillReceipt hands a batch's event ID to the write that made it.
func fillReceipt(ctx context.Context, c table.Commit) {
	if r, ok := ctx.Value(receiptKey{}).(*receipt); ok {
		r.id = c.ID
	}
}

// writePin makes an empty table a state table, unless another writer just has.
func (b *logBackend) writePin(ctx context.Context) error {
	info, err := b.log.Info(ctx)
	if err != nil {
		return err
	}
	_, err = b.writer.PutIf(ctx, b.view, pinKey, encodeJSON(pin{formatVersion, info.Partitions}), table.IfAbsent())
	if err != nil && !lostRace(err) {
		return err
	}
	pinned, err := b.refresh(ctx)
	if err == nil && !pinned {
		err = fmt.Errorf("%w: %q was emptied during the write; try again", log.ErrStale, info.Name)
	}
	return err
}

// plan is the batch that takes a snapshot to the next state.
type plan struct {
	header    header
	condition table.Condition
	rows      table.Patch[string]
}

func (b *logBackend) plan(ctx context.Context, w *write) (p *plan, err error) {
	var s *snapshot
	values := w.values
	if w.op == OpPatch {
		// A patch is a set of just the entries that it names.
		values = w.patch.Apply(nil)
		s, err = b.readSome(w.component, w.patch)
	} else {
		s, err = b.readAll(ctx, w.component)
	}
	if err == nil {
		err = w.check(s.header.visible())
	}
	if err != nil {
		return nil, err
	}

	entries := encodeEntries(w.component, values)
	next := header{Format: formatVersion, Version: s.header.Version + 1, tally: tallyOf(entries)}
	switch w.op {
	case OpPatch:
		named := tallyOf(s.entries)
		if named.Keys > s.header.Keys || named.Bytes > s.header.Bytes {
			return nil, damaged(w.component, s.header.tally, named)
		}
		next.Keys += s.header.Keys - named.Keys
		next.Bytes += s.header.Bytes - named.Bytes
	case OpRemove:
		next.Version, next.Removed = s.header.Version, true
	}
	if err := b.checkSize(w.component, entries, next.tally); err != nil {
		return nil, err
	}
	rows := difference(s.entries, entries)
	rows.Set[headerKey(w.component)] = encodeJSON(next)
	return &plan{next, s.condition, rows}, nil
}

func difference(from, to map[string]string) table.Patch[string] {
	rows := table.Patch[string]{Set: map[string]string{}}
	for key, value := range to {
		if from[key] != value { // no encoded value is empty
			rows.Set[key] = value
		}
	}
	for key := range from {
		if _, kept := to[key]; !kept {
			rows.Delete = append(rows.Delete, key)
		}
	}
	slices.Sort(rows.Delete)
	return rows
}

func (b *logBackend) fits(component string, values map[string]string) error {
	entries := encodeEntries(component, values)
	return b.checkSize(component, entries, tallyOf(entries))
}

// checkSize checks a state of a given total, to which entries are written.
func (b *logBackend) checkSize(component string, entries map[string]string, total tally) error {
	// A batch has room for the header, a whole state, and tombstones for another.
	limit := max(0, b.info.MaxBatchBytes-b.info.RecordOverhead-len(headerKey(component))-maxHeaderBytes) / 2
	if b.maxBytes > 0 {
		limit = min(limit, b.maxBytes)
	}
	if size := total.Bytes + total.Keys*b.info.RecordOverhead; size > limit {
		return &TooLargeError{Component: component, Size: size, Limit: limit}
	}
	for key := range entries {
		if len(key) > log.MaxKeyBytes {
			return fmt.Errorf("%w: a key takes %d bytes, encoded and with its component's name, and the limit is %d; use a shorter key",
				log.ErrTooLarge, len(key), log.MaxKeyBytes)
		}
	}
	return nil
}
