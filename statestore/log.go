package statestore

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/tabled/tabled/internal/logio"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// logBackend keeps a scope in a state table.
type logBackend struct {
	log      *routedLog
	info     log.Info // as of the opening
	view     *table.View[string]
	writer   *table.Writer[string]
	maxBytes int

	// Writers of one component in this process take turns, since all but one
	// would lose the race. Correctness rests on the log's check alone.
	turns [64]chan struct{}
	seed  maphash.Seed
}

func openLog(ctx context.Context, lg log.Log, dir string, maxBytes int) (*logBackend, error) {
	lg, err := logio.Transactional(ctx, lg)
	if err != nil {
		return nil, err
	}
	info, err := lg.Info(ctx)
	if err != nil {
		return nil, err
	}
	view, err := table.Open(ctx, lg, table.String(), table.Options{Dir: dir})
	if err != nil {
		return nil, err
	}
	b := &logBackend{log: &routedLog{Log: lg}, info: info, view: view, maxBytes: maxBytes, seed: maphash.MakeSeed()}
	b.writer = table.NewWriter(b.log, table.String(), table.WriterOptions{
		Partitioner: log.Partitioner{Name: "component", Partition: b.log.Route},
		AfterCommit: []func(context.Context, table.Commit){fillReceipt},
	})
	for i := range b.turns {
		b.turns[i] = make(chan struct{}, 1)
	}
	if _, err := b.readPin(ctx); err != nil {
		return nil, errors.Join(err, view.Close())
	}
	return b, nil
}

func (b *logBackend) close() error { return b.view.Close() }

// refresh catches up with the log, and reports whether the table has its pin.
func (b *logBackend) refresh(ctx context.Context) (pinned bool, err error) {
	if err := b.view.Refresh(ctx); err != nil {
		return false, err
	}
	return b.readPin(ctx)
}

// readPin refuses a table that has rows and no pin.
func (b *logBackend) readPin(ctx context.Context) (pinned bool, err error) {
	text, ok, err := b.view.Get(pinKey)
	if err == nil && !ok {
		var empty bool
		if empty, err = b.view.IsEmpty(); empty || err != nil {
			return false, err
		}
		// The view may have met a first row before the pin, which is older.
		if err = b.view.Refresh(ctx); err == nil {
			text, _, err = b.view.Get(pinKey)
		}
	}
	if err != nil {
		return false, err
	}
	p, err := parsePin(text)
	if errors.Is(err, log.ErrCorrupt) {
		return false, fmt.Errorf("%w: %q holds rows that are not component state; give the state a table of its own", log.ErrFormat, b.info.Name)
	}
	if err != nil {
		return false, err
	}
	b.log.pinned.Store(int64(p.Partitions))
	return true, nil
}

// snapshot is a component's header and some or all of its entries, encoded, as
// of one moment.
type snapshot struct {
	header    header
	condition table.Condition // holds while the header is the latest
	entries   map[string]string
}

func newSnapshot() *snapshot { return &snapshot{header: noHeader, entries: map[string]string{}} }

func (s *snapshot) add(prefix string, row table.Row[string]) (err error) {
	if row.Key != prefix {
		s.entries[row.Key] = row.Value
		return nil
	}
	s.condition = table.IfVersion(row.Version)
	s.header, err = parseHeader(row.Key, row.Value)
	return err
}

func (b *logBackend) readAll(ctx context.Context, component string) (*snapshot, error) {
	prefix, s := headerKey(component), newSnapshot()
	for row, err := range b.view.Scan(ctx, table.Range{Prefix: prefix}) {
		if err == nil {
			err = s.add(prefix, row)
		}
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// readSome reads only the entries that a patch names.
func (b *logBackend) readSome(component string, patch Patch) (*snapshot, error) {
	prefix, s := headerKey(component), newSnapshot()
	keys := []string{prefix}
	for key := range patch {
		keys = append(keys, entryKey(prefix, key))
	}
	rows, err := b.view.GetMany(keys...)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		if err := s.add(prefix, row); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (b *logBackend) get(ctx context.Context, component string) (State, error) {
	if _, err := b.refresh(ctx); err != nil {
		return State{}, err
	}
	s, err := b.readAll(ctx, component)
	if err != nil {
		return State{}, err
	}
	if found := tallyOf(s.entries); found != s.header.tally {
		return State{}, damaged(component, s.header.tally, found)
	}
	values := make(map[string]string, len(s.entries))
	for rowKey, rowValue := range s.entries {
		_, key, err := parseKey(rowKey)
		if err == nil {
			values[key], err = parseValue(rowKey, rowValue)
		}
		if err != nil {
			return State{}, err
		}
	}
	return State{s.header.visible(), values}, nil
}

func damaged(component string, want, found tally) error {
	return fmt.Errorf("%w: the state of %.200q should have %d keys in %d bytes, but %d in %d were found; "+
		"see that the log does not expire records and has no other writer, then set or clear the state",
		log.ErrCorrupt, component, want.Keys, want.Bytes, found.Keys, found.Bytes)
}

func (b *logBackend) version(ctx context.Context, component string) (int64, error) {
	if _, err := b.refresh(ctx); err != nil {
		return Unset, err
	}
	s, err := b.readSome(component, nil)
	if err != nil {
		return Unset, err
	}
	return s.header.visible(), nil
}

func (b *logBackend) components(ctx context.Context) ([]string, error) {
	if _, err := b.refresh(ctx); err != nil {
		return nil, err
	}
	var names []string
	for row, err := range b.view.Scan(ctx, table.Range{}) {
		if err != nil {
			return nil, err
		}
		if !isHeaderKey(row.Key) {
			continue
		}
		e, err := parseEvent(table.Event[string]{Row: row})
		if err != nil {
			return nil, err
		}
		if e.Version != Unset {
			names = append(names, e.Component)
		}
	}
	return names, nil
}
