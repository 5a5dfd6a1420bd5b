package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/errs"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/log"
)

// A log may drop its oldest records, whether or not they were superseded. If it is
// compacted, the table is what remains, and a view drops those rows too. If it is
// not, the table is its whole history: a view keeps what it has read, and one that
// has missed some of it cannot be right.

// LostUnread reports whether a batch shows that an uncompacted log has dropped
// records that a reader at next had yet to read.
func LostUnread(info log.Info, b *log.Batch, next log.Offset) bool {
	return info.Uncompacted && b.Compacted && b.Start.Compare(next) > 0
}

func errPartial(info log.Info, b *log.Batch) error {
	policy := "is not compacted"
	if slices.ContainsFunc(info.Warnings, func(w log.Warning) bool { return w.Code == log.WarnSettingsUnknown }) {
		policy = "is not known to be compacted (if it is, then on Kafka say so in the log's Config or with ?compacted=on in its URL, and on Pulsar give the admin URL and a role that may read the topic's policies)"
	}
	return fmt.Errorf("%w: %q %s, and partition %d now starts at offset %v, so rows that were last written before that would be missing; "+
		"to load what remains, set AllowPartial or give --allow-partial", errs.ErrPartial, info.Name, policy, b.Partition, b.Start)
}

// trim is a move of a compacted log's start, with the keys that it touches. The zero
// value is no move.
type trim struct {
	start log.Position
	keys  []string
}

// findTrim returns how some batches move the start. No index leads from offsets to
// rows, so it scans the table.
func (t *Tail) findTrim(ctx context.Context, batches []*Batch) (trim, error) {
	state := t.generation.State()
	found := trim{start: state.Start}
	for _, b := range batches {
		// A partial view that has nothing of a partition knows that already.
		if next := t.cursors[b.Partition].next; LostUnread(t.info, &b.Batch, next) && (next != log.Offset{} || !state.Partial) {
			return trim{}, &RebuildError{errPartial(t.info, &b.Batch)}
		}
		if !t.info.Uncompacted && b.Start.Compare(found.start.Offset(b.Partition)) > 0 {
			found.start = found.start.With(b.Partition, b.Start, "")
		}
	}
	if found.start.Equal(state.Start) {
		return trim{}, nil
	}
	snapshot, err := t.generation.Snapshot()
	if err != nil {
		return trim{}, err
	}
	defer snapshot.Close()
	size := 0
	for entry, err := range snapshot.Cells(ctx) {
		if err != nil {
			return trim{}, err
		}
		if _, dropped := cell.Cell(entry.Value).From(found.start); dropped {
			found.keys, size = append(found.keys, string(entry.Key)), size+len(entry.Key)+len(entry.Value)+RowOverhead
		}
		if size > t.applier.MemoryBudget/2 {
			return trim{}, &RebuildError{errors.New("the log has dropped more rows at once than the memory budget holds")}
		}
	}
	return found, nil
}

// trim removes what the log has dropped from some slots, which are those of t's keys.
func (c *Commit) trim(t trim, slots []*store.Slot) {
	group := Group{Trimmed: true}
	for i, key := range t.keys {
		old := cell.Cell(slots[i].Value())
		rest, _ := old.From(t.start)
		c.set(&group, slots[i], key, rest, old.ID())
	}
	c.After.Start, c.Groups = t.start, append(c.Groups, group)
}
