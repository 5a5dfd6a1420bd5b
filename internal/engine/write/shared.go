package write

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tabled/tabled/internal/engine/group"
	"github.com/tabled/tabled/log"
)

// member is one write's part of a shared batch.
type member struct {
	Batch
	routing *routing
}

// appendShared stores a batch at once if the partition is idle. Otherwise it stores it in
// one append with the others that have come meanwhile.
func (w *Writer) appendShared(ctx context.Context, r *routing, b *Batch) {
	found, ok := w.groups.Load(b.Partition)
	if !ok {
		found, _ = w.groups.LoadOrStore(b.Partition, new(group.Group[*member]))
	}
	m := &member{*b, r}
	sent, err := found.(*group.Group[*member]).Do(ctx, m, group.Request[*member]{Take: fitting, Keep: (*member).copyRecords, Run: w.appendMembers})
	switch {
	case err == nil:
		b.Err, b.ID, b.Position = m.Err, m.ID, m.Position
	case sent:
		b.Err = fmt.Errorf("%w: %w", log.ErrUnknownOutcome, err)
	default:
		b.Err = err
	}
}

// copyRecords lets the caller have its bytes back when its context ends.
func (m *member) copyRecords() {
	var kept queuedBatch
	for _, r := range m.Records {
		kept.add(r, 0)
	}
	m.Records = kept.records
}

// fitting returns how many members one batch holds.
func fitting(members []*member) int {
	first := members[0].routing
	room := min(first.MaxBatchBytes, maxBatchBytes)
	for i, m := range members {
		for _, r := range m.Records {
			room -= first.Size(r)
		}
		if room < 0 || m.routing.ID != first.ID {
			return i
		}
	}
	return len(members)
}

func (w *Writer) appendMembers(ctx context.Context, members []*member) {
	if len(members) == 1 {
		w.append(ctx, members[0].routing, &members[0].Batch, nil)
		return
	}
	all := Batch{Partition: members[0].Partition}
	for _, m := range members {
		all.Records = append(all.Records, m.Records...)
	}
	// One write's refusal must not be the others'.
	if w.append(ctx, members[0].routing, &all, nil); errors.Is(all.Err, log.ErrRefused) {
		w.appendMembers(ctx, members[:len(members)/2])
		w.appendMembers(ctx, members[len(members)/2:])
		return
	}
	// The records of one batch have offsets in a row.
	ledger, entry, index := all.ID.Offset.Parts()
	for _, m := range slices.Backward(members) {
		if m.Err = all.Err; m.Err == nil {
			m.ID = log.EventID{Partition: all.Partition, Offset: log.OffsetOf(ledger, entry, index)}
			m.Position, index = all.Position.With(all.Partition, m.ID.Offset.Next(), ""), index-int64(len(m.Records))
		}
	}
}
