package table_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func writerOf(lg log.Log) *table.Writer[string] {
	return table.NewWriter(lg, table.String(), table.WriterOptions{})
}

func versionOf(t *testing.T, v *table.View[string], key string) table.Condition {
	t.Helper()
	check(t, v.Refresh(patient(t)))
	row, _, err := v.Row(key)
	return table.IfVersion(must(row, err).Version)
}

func TestConditionalWrites(t *testing.T) {
	ctx, lg := patient(t), newLog(t, 1)
	v, w := open(t, lg, table.Options{}), writerOf(lg)
	must(w.PutIf(ctx, v, "a", "1", table.IfAbsent()))
	first := versionOf(t, v, "a")
	must(w.PutIf(ctx, v, "a", "2", first))
	second, end := versionOf(t, v, "a"), must(lg.End(ctx))

	for _, stale := range []table.Condition{first, table.IfAbsent()} {
		_, err := w.PatchIf(ctx, v, table.Patch[string]{Set: rows{"b": "lost"}}, map[string]table.Condition{"a": stale, "b": table.IfAbsent()})
		if got, ok := errors.AsType[*table.ConflictError](err); !ok || *got != (table.ConflictError{Key: "a", Want: stale, Found: second}) ||
			!errors.Is(err, table.ErrConflict) || errors.Is(err, log.ErrRefused) {
			t.Errorf("if %v: %v", stale, err)
		}
	}
	if !end.Covers(must(lg.End(ctx))) {
		t.Error("a conflict wrote something")
	}
	must(w.DeleteIf(ctx, v, "a", second))
	check(t, v.WaitFor(ctx, must(w.PutIf(ctx, v, "a", "again", table.IfAbsent()))))
	expect(t, v, rows{"a": "again"})
}

func TestWriteBetweenTheTwoChecksIsAConflict(t *testing.T) {
	lg := newLog(t, 1)
	racing := &hookedLog{Log: lg, onAppend: func(int) error { patch(t, lg, rows{"a": "theirs"}); return nil }}
	v := open(t, lg, table.Options{})
	if _, err := writerOf(racing).PutIf(patient(t), v, "a", "ours", table.IfAbsent()); !errors.Is(err, table.ErrConflict) {
		t.Errorf("got %v, want a conflict", err)
	}
	expect(t, v, rows{"a": "theirs"})
}

func TestConditionalRefusals(t *testing.T) {
	ctx, lg := patient(t), newLog(t, 2)
	v, w := open(t, lg, table.Options{}), writerOf(lg)
	if _, err := w.PatchIf(ctx, v, table.Patch[string]{Set: manyRows(10, "v")}, nil); !errors.Is(err, log.ErrRefused) {
		t.Errorf("across partitions: %v", err)
	}
	check(t, v.WaitFor(ctx, appendTo(t, lg, 0, "a", "v").Merge(appendTo(t, lg, 1, "a", "v"))))
	if _, err := w.PutIf(ctx, v, "a", "1", versionOf(t, v, "a")); !errors.Is(err, log.ErrRefused) {
		t.Errorf("a second source: %v", err)
	}
	if _, err := w.PutIf(ctx, open(t, newLog(t, 2), table.Options{}), "b", "1", table.IfAbsent()); !errors.Is(err, log.ErrStale) {
		t.Errorf("a view of another log: %v", err)
	}
}

func increment(value string, _ bool) (string, bool, error) {
	n, _ := strconv.Atoi(value)
	return strconv.Itoa(n + 1), true, nil
}

func TestContendedCounterIsExact(t *testing.T) {
	lg := newLog(t, 2)
	var writers sync.WaitGroup
	for range 8 {
		v := open(t, lg, table.Options{})
		writers.Go(func() {
			for range 25 {
				must(writerOf(lg).Update(patient(t), v, "n", increment))
			}
		})
	}
	writers.Wait()
	v := open(t, lg, table.Options{})
	expect(t, v, rows{"n": "200"})
	check(t, v.WaitFor(patient(t), must(writerOf(lg).Update(patient(t), v, "n", func(string, bool) (string, bool, error) { return "", false, nil }))))
	expect(t, v, rows{})
}

func TestUpdateDoesNotRetryAnUnknownOutcome(t *testing.T) {
	appends := 0
	lg := &hookedLog{Log: newLog(t, 1), onAppend: func(int) error { appends++; return log.ErrUnknownOutcome }}
	if _, err := writerOf(lg).Update(patient(t), open(t, lg, table.Options{}), "n", increment); !errors.Is(err, log.ErrUnknownOutcome) || appends != 1 {
		t.Errorf("%v after %d appends", err, appends)
	}
}

func TestCommitListeners(t *testing.T) {
	var failure error
	lg := &hookedLog{Log: newLog(t, 1), onAppend: func(int) error { return failure }}
	v := open(t, lg, table.Options{})
	var calls []string
	errNo := errors.New("no")
	w := table.NewWriter(lg, table.String(), table.WriterOptions{
		BeforeCommit: []func(context.Context, table.Commit) error{
			func(_ context.Context, c table.Commit) error {
				if c.Params.Set("caller", "other") == nil {
					t.Error("a parameter was set twice")
				}
				if string(c.Records[0].Key) == "vetoed" {
					return errNo
				}
				return c.Params.Set("first", string(c.Outcome))
			},
			func(_ context.Context, c table.Commit) error {
				first, _ := c.Params.Get("first")
				return c.Params.Set("second", first)
			},
		},
		AfterCommit: []func(context.Context, table.Commit){func(ctx context.Context, c table.Commit) {
			if c.Outcome == table.Stored {
				check(t, v.WaitFor(ctx, c.ID.Position()))
			}
			calls = append(calls, fmt.Sprint(c.Outcome, " ", c.ID, " ", c.Params.All(), " ", must(v.Len())))
		}},
	})
	ctx := table.WithParams(patient(t), map[string]string{"caller": "me"})
	must(w.Patch(ctx, table.Patch[string]{Set: rows{"a": "1", "b": "2"}}))
	must(w.PutIf(ctx, v, "c", "3", table.IfAbsent()))
	pipeline := w.Pipeline(ctx)
	check(t, pipeline.Put("d", "4"))
	must(pipeline.Close())
	if _, err := w.Put(ctx, "vetoed", ""); !errors.Is(err, errNo) || !errors.Is(err, log.ErrRefused) {
		t.Errorf("a veto: %v", err)
	}
	_, _ = w.PutIf(ctx, v, "c", "conflict", table.IfAbsent())
	failure = log.ErrUnknownOutcome
	_, _ = w.Delete(ctx, "a")

	const params = " map[caller:me first:pending second:pending] "
	want := []string{"stored 0:1" + params + "2", "stored 0:2" + params + "3", "stored 0:3" + params + "4",
		"failed 0:0 map[caller:me] 4", "failed 0:0" + params + "4", "unknown 0:0" + params + "4"}
	if !slices.Equal(calls, want) {
		t.Errorf("got %q\nwant %q", calls, want)
	}
}

func TestEventsComeInPagesWithNoSilentGap(t *testing.T) {
	ctx, lg := patient(t), newLog(t, 1)
	v := open(t, lg, table.Options{})
	patch(t, lg, rows{"a": "1", "b": "2"})
	patch(t, lg, rows{"c": "3", "d": "4"}, "x")
	patch(t, lg, rows{"d": "5", "e": "6", "f": "past"})
	read := func(from log.Position) (pages []string, err error) {
		for page := (table.EventPage[string]{Next: from}); !page.Done; {
			if page, err = v.Events(ctx, page.Next, log.EventID{Offset: log.OffsetAt(6)}, 3); err != nil {
				return pages, err
			}
			text := ""
			for _, e := range page.Events {
				text += fmt.Sprintf("%v %s=%s %v,", e.Version.Offset, e.Key, e.Value, e.Deleted)
			}
			pages = append(pages, text)
		}
		return pages, nil
	}
	first := log.EventID{}.Position()
	if got, want := must(read(first)), []string{"1 b=2 false,2 c=3 false,3 d=4 false,", "4 x= true,5 d=5 false,6 e=6 false,"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	check(t, lg.Compact(ctx))
	for _, from := range []log.Position{{}, first} {
		if got, err := read(from); !errors.Is(err, table.ErrCompacted) {
			t.Errorf("after compaction: %q, %v", got, err)
		}
	}
	if got := must(read(log.EventID{Offset: log.OffsetAt(4)}.Position())); !slices.Equal(got, []string{"5 d=5 false,6 e=6 false,"}) {
		t.Errorf("past the gap: %q", got)
	}
}

func TestEventsRefuseAPositionOfAnEarlierLog(t *testing.T) {
	old, lg := patch(t, newLog(t, 1), rows{"a": "1", "b": "2"}), newLog(t, 1)
	patch(t, lg, rows{"a": "1"})
	v := open(t, lg, table.Options{})
	for _, from := range []log.Position{old, log.EventID{Offset: log.OffsetAt(5)}.Position()} {
		if page, err := v.Events(patient(t), from, log.EventID{}, 0); !errors.Is(err, log.ErrStale) {
			t.Errorf("from %v: %+v, %v", from, page, err)
		}
	}
}

func TestAConditionWaitsForASourceInAnotherPartition(t *testing.T) {
	lg, release := newLog(t, 2), make(chan struct{})
	other := 1 - lg.Route("k", 2)
	v := open(t, &hookedLog{Log: lg, onBatch: func(ctx context.Context, b *log.Batch) error {
		if b.Partition == other && len(b.Records) > 0 {
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return nil
	}}, table.Options{})
	must(lg.Append(t.Context(), other, []log.Record{{Key: []byte("k"), Value: []byte("1")}}, nil))
	w := table.NewWriter(lg, table.String(), table.WriterOptions{})

	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := w.PutIf(brief, v, "k", "2", table.IfAbsent()); err == nil {
		t.Error("it was stored while the view lagged")
	}
	close(release)
	if _, err := w.PutIf(patient(t), v, "k", "2", table.IfAbsent()); !errors.Is(err, table.ErrConflict) {
		t.Errorf("once the view has the other source: %v", err)
	}
}
