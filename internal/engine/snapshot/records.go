package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/log"
)

// Backup returns the newest snapshots in a store that hold all of a table between them: one
// of a whole view, or those of a fleet's shards. table is a log's name, or a [Source]'s
// origin or load. A log's ID takes all that have it for one log.
func Backup(ctx context.Context, s Store, table string, before time.Time) ([]*Reader, error) {
	var chosen backup
	var logs [][]*Reader // those that have the name, each with its newest first
	names := map[string]bool{}
	for r, err := range listBefore(ctx, s, "", before) {
		if err != nil && !chosen.whole && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%w; it may be the newest, so mend or delete it, or ask for one from before it", err)
		} else if err != nil || r.Mapped {
			continue
		}
		if names[r.Table] = true; r.Table == table {
			logs = addToItsLog(logs, r)
		}
		if table != "" && slices.Contains([]string{r.Table, r.Origin, r.Load, r.LogID}, table) {
			chosen.offer(r)
		}
	}
	switch {
	case len(logs) > 1:
		var newest []string
		for _, l := range logs[:min(len(logs), 20)] {
			newest = append(newest, cmp.Or(l[0].Origin, l[0].Load)+" at "+l[0].Time.Format(time.RFC3339))
		}
		err := fmt.Errorf("%s has snapshots of several logs named %.200q, as from two clusters or after a topic is made again; "+
			"give one's identity for the name. With the time of their newest, they are %.200q", s, table, newest)
		if id := logs[0][0].LogID; id == logs[1][0].LogID {
			err = fmt.Errorf("%w. If you know that all are of one topic, which was trimmed in between, give %.200q", err, id)
		}
		return nil, err
	case !chosen.whole:
		return nil, fmt.Errorf("%w: %s has no snapshot of all of %.200q without a format or a mapping; it has some of %.200q", log.ErrNotFound, s, table, slices.Sorted(maps.Keys(names)))
	}
	return chosen.parts, nil
}

// addToItsLog adds a snapshot to those of the same log. It may show that several are one.
func addToItsLog(logs [][]*Reader, r *Reader) [][]*Reader {
	var its []*Reader
	others := slices.DeleteFunc(logs, func(l []*Reader) bool {
		same := slices.ContainsFunc(l, func(other *Reader) bool { return other.Is(r.Source) })
		if same {
			its = append(its, l...)
		}
		return same
	})
	slices.SortFunc(its, func(a, b *Reader) int { return b.Time.Compare(a.Time) })
	return append(others, append(its, r))
}

// backup gathers snapshots, which come newest first, until they hold every partition once.
type backup struct {
	parts   []*Reader
	covered []int
	whole   bool
}

func (b *backup) offer(r *Reader) {
	switch {
	case b.whole:
	case r.Subset == nil:
		b.parts, b.whole = []*Reader{r}, true
	case r.Mixed || slices.ContainsFunc(r.Subset, func(p int) bool { return slices.Contains(b.covered, p) }):
	case len(b.parts) == 0 || r.Partitions == b.parts[0].Partitions:
		b.parts, b.covered = append(b.parts, r), append(b.covered, r.Subset...)
		b.whole = len(b.covered) == r.Partitions
	}
}

// EachRecord unpacks a snapshot in a new directory, and lends fn each row as a record.
func (r *Reader) EachRecord(dir string, fn func(log.Record) error) error {
	s, err := store.Open(r.ctx, store.Options{Dir: dir, CacheBytes: 8 << 20})
	if err != nil {
		return err
	}
	defer s.Close()
	g, err := r.Restore(s, func(float64) {}, func(*store.Generation) error { return nil })
	if err != nil {
		return fmt.Errorf("snapshot %s: %w", r.ID, err)
	}
	rows, err := g.Snapshot()
	if err != nil {
		return err
	}
	defer rows.Close()
	for entry, err := range rows.Scan(r.ctx, store.Rows, store.Bounds{}) {
		if err != nil {
			return err
		}
		source := cell.Cell(entry.Value).Source()
		if err := fn(log.Record{Key: entry.Key, Value: source.Value, Headers: source.Headers, Time: source.Time}); err != nil {
			return err
		}
	}
	return nil
}
