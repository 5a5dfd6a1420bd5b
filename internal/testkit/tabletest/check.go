package tabletest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tabled/tabled/internal/testkit/logtest"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// checkView checks the lasting view, and brings it back if it is away.
func (m *model) checkView(ctx context.Context) []table.Row[string] {
	m.t.Helper()
	what := "the view that tails"
	switch {
	case m.view == nil:
		// Nothing waits here: Open itself must return caught up.
		what = "the restarted view"
		view, err := table.Open(ctx, m.log, table.String(), table.Options{Dir: m.dir})
		m.must("open "+what, err)
		m.view, m.watch = view, newMirror(m.t.Context(), view)
	case m.random.IntN(2) == 0:
		m.must("WaitFor", m.view.WaitFor(ctx, m.written))
	default:
		m.must("Refresh", m.view.Refresh(ctx))
	}
	rows, err := m.compare(ctx, m.view)
	m.must(what, err)
	m.must("the watch of "+what, m.watch.reach(ctx, m.rows))
	return rows
}

// checkCold checks that a view from nothing has the lasting view's rows, with
// their versions and times.
func (m *model) checkCold(ctx context.Context) {
	m.t.Helper()
	want := m.checkView(ctx)
	var opts table.Options
	if m.random.IntN(2) == 0 {
		opts.Dir = m.t.TempDir()
	}
	if m.random.IntN(2) == 0 {
		opts.MemoryBudget = leastMemory
	}
	view, err := table.Open(ctx, m.log, table.String(), opts)
	m.must("open a cold view", err)
	got, err := m.compare(ctx, view)
	m.must("a cold view", errors.Join(err, view.Close()))
	for i, row := range got {
		if row.Version != want[i].Version || !row.Time.Equal(want[i].Time) {
			m.t.Fatalf("step %d: %.40q is version %v of %v in a cold view, and %v of %v in the other",
				m.step, row.Key, row.Version, row.Time, want[i].Version, want[i].Time)
		}
	}
}

// compare returns the view's rows, or how its scans, gets or count differ from the map.
func (m *model) compare(ctx context.Context, view *table.View[string]) ([]table.Row[string], error) {
	if err := m.comparePosition(ctx, view); err != nil {
		return nil, err
	}
	rows, err := m.compareScan(ctx, view, table.Range{})
	if err != nil {
		return nil, err
	}
	key := m.key()
	if _, err := m.compareScan(ctx, view, table.Range{Prefix: key[:m.random.IntN(len(key)+1)], Reverse: m.random.IntN(2) == 0}); err != nil {
		return nil, err
	}
	for _, key := range m.keys {
		want, exists := m.rows[key]
		if got, found, err := view.Get(key); err != nil || got != want || found != exists {
			return nil, errors.Join(err, fmt.Errorf("Get(%.40q) = %.40q, %v, want %.40q, %v", key, got, found, want, exists))
		}
	}
	return rows, m.compareLen(ctx, view)
}

// comparePosition excuses a partition whose end the log has forgotten: no
// reader can learn the offset of a trimmed tombstone.
func (m *model) comparePosition(ctx context.Context, view *table.View[string]) error {
	position, want := view.Position(), m.written
	if position.Covers(want) {
		return nil
	}
	info, infoErr := m.log.Info(ctx)
	end, endErr := m.log.End(ctx)
	if err := errors.Join(infoErr, endErr); err != nil {
		return err
	}
	for partition := range m.written.Offsets() {
		if info.ForgetsEnd && end.Offset(partition) == (log.Offset{}) {
			want = want.With(partition, log.Offset{}, "")
		}
	}
	if !position.Covers(want) {
		return fmt.Errorf("its position %v lacks an acknowledged write of %v", maps.Collect(position.Offsets()), maps.Collect(want.Offsets()))
	}
	return nil
}

func (m *model) compareScan(ctx context.Context, view *table.View[string], keys table.Range) ([]table.Row[string], error) {
	want := slices.DeleteFunc(slices.Sorted(maps.Keys(m.rows)), func(key string) bool { return !strings.HasPrefix(key, keys.Prefix) })
	if keys.Reverse {
		slices.Reverse(want)
	}
	var rows []table.Row[string]
	for row, err := range view.Scan(ctx, keys) {
		if err != nil {
			return nil, err
		}
		if isFiller(row.Key) {
			continue
		}
		if n := len(rows); n == len(want) || row.Key != want[n] || row.Value != m.rows[row.Key] {
			return nil, fmt.Errorf("a scan of %.40q gave %.40q = %.40q, where the map has %.40q and the keys to come are %.40q",
				keys.Prefix, row.Key, row.Value, m.rows[row.Key], want[n:])
		}
		rows = append(rows, row)
	}
	if len(rows) < len(want) {
		return nil, fmt.Errorf("a scan of %.40q lacks %.40q", keys.Prefix, want[len(rows):])
	}
	return rows, nil
}

func (m *model) compareLen(ctx context.Context, view *table.View[string]) error {
	// Filler that is still on its way would come between the two counts.
	if err := view.Refresh(ctx); err != nil {
		return err
	}
	want := len(m.rows)
	for _, err := range view.Scan(ctx, table.Range{Prefix: logtest.FillerPrefix}) {
		if err != nil {
			return err
		}
		want++
	}
	if got, err := view.Len(); err != nil || got != want {
		return errors.Join(err, fmt.Errorf("its Len is %d, want %d", got, want))
	}
	return nil
}

func isFiller(key string) bool { return strings.HasPrefix(key, logtest.FillerPrefix) }

// mirror is a table that is built from nothing but a watch.
type mirror struct {
	next     func() (table.Change[string], error, bool)
	cancel   context.CancelFunc
	release  func()
	rows     map[string]string
	caughtUp bool
}

func newMirror(ctx context.Context, view *table.View[string]) *mirror {
	ctx, cancel := context.WithCancel(ctx)
	next, release := iter.Pull2(view.Watch(ctx, table.WatchOptions{}))
	return &mirror{next: next, cancel: cancel, release: release, rows: map[string]string{}}
}

func (w *mirror) stop() {
	w.cancel()
	w.release()
}

// reach follows the watch until it has given want. A gap or a repeat shows as
// a change whose old value is not the mirror's.
func (w *mirror) reach(ctx context.Context, want map[string]string) error {
	defer context.AfterFunc(ctx, w.cancel)()
	for !w.caughtUp || !maps.Equal(w.rows, want) {
		change, err, ok := w.next()
		if err != nil || !ok {
			return errors.Join(err, fmt.Errorf("it ended with\n%.40q, want\n%.40q", w.rows, want))
		}
		if initial := change.Kind == table.Existing || change.Kind == table.CaughtUp; initial == w.caughtUp {
			return fmt.Errorf("a change of kind %v is on the wrong side of the marker", change.Kind)
		}
		if change.Kind == table.CaughtUp {
			w.caughtUp = true
			continue
		}
		if isFiller(change.Key) {
			continue
		}
		if old, had := w.rows[change.Key]; change.HadOld != had || change.Old != old {
			return fmt.Errorf("a change of %.40q has the old value %.40q, %v, after the watch gave %.40q, %v", change.Key, change.Old, change.HadOld, old, had)
		}
		if change.Kind == table.Delete {
			delete(w.rows, change.Key)
		} else {
			w.rows[change.Key] = change.Value
		}
	}
	return nil
}
