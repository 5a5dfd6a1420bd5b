package debezium_test

import (
	"context"
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/tabled/tabled/format/debezium"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
	"github.com/tabled/tabled/table"
)

// topic holds each partition's records.
type topic [3][]log.Record

// result is all that a view makes of a topic.
type result struct {
	rows                map[string]string // JSON, or "error: " and the error
	keyless, twoSources int64
	stopped             string // why, if the view stopped
}

func newLog(t *testing.T) *embedded.Log {
	t.Helper()
	lg, err := embedded.Open(t.Context(), embedded.Config{Dir: t.TempDir(), IfMissing: log.CreateOptions{Partitions: len(topic{})}})
	must(t, err)
	t.Cleanup(func() { must(t, lg.Close()) })
	return lg
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (records topic) appendTo(t *testing.T, lg log.Log) {
	t.Helper()
	for partition := range records {
		for _, r := range records[partition] {
			_, err := lg.Append(t.Context(), partition, []log.Record{r}, nil)
			must(t, err)
		}
	}
}

// fold reads a topic with a view that tails it and one that loads it cold, and
// checks that they agree.
func fold(t *testing.T, records topic, opts debezium.Options) result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	lg := newLog(t)
	open := func() (*table.View[[]byte], error) {
		return table.Open(ctx, lg, table.Bytes(), table.Options{Mapping: debezium.Mapping(opts)})
	}
	liveView, err := open()
	must(t, err)
	defer liveView.Close()
	records.appendTo(t, lg)
	liveErr := liveView.Refresh(ctx)

	coldView, err := open()
	if errors.Is(err, table.ErrNoKeys) {
		if _, liveErr := liveView.Len(); !errors.Is(liveErr, table.ErrNoKeys) {
			t.Errorf("a cold view finds no keys, but a live one gives %v", liveErr)
		}
		return result{stopped: err.Error()}
	} else if err != nil {
		if status := liveView.Status(); liveErr == nil || !strings.Contains(status.Error, "debezium") {
			t.Errorf("a cold view stops with %v, but a live one gives %v and the status %q", err, liveErr, status.Error)
		}
		return result{stopped: err.Error()}
	}
	defer coldView.Close()
	must(t, liveErr)
	cold, live := read(t, coldView), read(t, liveView)
	if !maps.Equal(cold.rows, live.rows) || cold.keyless != live.keyless || cold.twoSources != live.twoSources {
		t.Errorf("cold and live differ:\n%+v\n%+v", cold, live)
	}
	return cold
}

func read(t *testing.T, view *table.View[[]byte]) result {
	t.Helper()
	status := view.Status()
	got := result{rows: map[string]string{}, keyless: status.Keyless, twoSources: status.TwoSources}
	var unreadable int64
	for key, err := range view.Keys(t.Context(), table.Range{}) {
		must(t, err)
		value, _, err := view.Get(key)
		if bad, ok := errors.AsType[*table.KeyError](err); ok {
			got.rows[key] = "error: " + bad.Err.Error()
			unreadable++
			continue
		}
		must(t, err)
		got.rows[key] = string(value)
	}
	if status.Unreadable != unreadable {
		t.Errorf("the status counts %d unreadable rows of %d", status.Unreadable, unreadable)
	}
	return got
}

func (got result) check(t *testing.T, want result) {
	t.Helper()
	if !matches(got.stopped, want.stopped) || got.keyless != want.keyless || got.twoSources != want.twoSources {
		t.Errorf("stopped by %q, %d keyless, %d with two sources; want %q, %d, %d",
			got.stopped, got.keyless, got.twoSources, want.stopped, want.keyless, want.twoSources)
	}
	if !maps.EqualFunc(got.rows, want.rows, matches) {
		t.Errorf("rows:\n got %.400v\nwant %.400v", got.rows, want.rows)
	}
}

func at(second int64, r log.Record) log.Record {
	r.Time = time.Unix(1_700_000_000+second, 0)
	return r
}

func TestView(t *testing.T) {
	fold(t, topic{
		{
			at(1, record(id1, insert(`{"id":1,"v":"old"}`))),
			record(`{"id":2}`, insert(`{"id":2,"v":"long"}`)),
			record(`{"id":2}`, insert(`{"id":2,"v":"`+toast+`"}`)),
			record(none, insert(id1)),
		},
		{at(2, record(`{"renamed":1}`, insert(`{"renamed":1,"v":"new"}`)))},
		{
			record(`{"id":3}`, insert(`{"id":3}`)),
			record(`{"id":3}`, event("d", `{"id":3}`, "null")),
			record(`{"id":4}`, "oops"),
			record(`{"id":4}`, insert(`{"id":4}`)),
		},
	}, plain).check(t, result{
		rows:    map[string]string{"1": `{"renamed":1,"v":"new"}`, "2": "error: …TOAST", "4": `{"id":4}`},
		keyless: 1, twoSources: 1,
	})
}

func TestTruncateStopsTheView(t *testing.T) {
	fold(t, topic{{record(id1, insert(id1)), record(none, event("t", "null", "null"))}}, plain).
		check(t, result{stopped: "…truncated"})
}

func TestDeleteWithNoKeyNeverTakesAKeysDefault(t *testing.T) {
	const key = `{"schema":{"type":"struct","fields":[{"type":"int32","field":"id","default":0}]},"payload":{"id":0}}`
	created := log.Record{Key: []byte(key), Value: []byte(`{"after":{"id":0},"source":{"connector":"postgresql"},"op":"c"}`)}
	deleted := log.Record{Value: []byte(`{"before":{"name":"x"},"source":{"connector":"postgresql"},"op":"d"}`)}
	fold(t, topic{{at(1, deleted), at(2, created)}}, debezium.Options{}).check(t, result{rows: map[string]string{"0": `{"id":0}`}, keyless: 1})

	lg := newLog(t)
	topic{{at(1, deleted), at(2, deleted)}, {at(2, created)}}.appendTo(t, lg)
	view, err := table.Open(t.Context(), lg, table.Bytes(), table.Options{Mapping: debezium.Mapping(debezium.Options{})})
	if err == nil {
		defer view.Close()
		_, err = view.Len()
	}
	if !errors.Is(err, table.ErrMixedKeys) {
		t.Errorf("with a delete in the row's millisecond: %v", err)
	}
}
