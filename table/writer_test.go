package table_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func TestNilBytesAreAValue(t *testing.T) {
	lg := newLog(t, 1)
	w := table.NewWriter(lg, table.Bytes(), table.WriterOptions{})
	must(w.Put(t.Context(), "put", nil))
	must(w.Put(t.Context(), "deleted", []byte("v")))
	must(w.Delete(t.Context(), "deleted"))
	pipeline := w.Pipeline(t.Context())
	check(t, pipeline.Put("piped", nil))
	must(pipeline.Close())
	expect(t, open(t, lg, table.Options{}), rows{"put": "", "piped": ""})
}

func TestRefusedPatchWritesNothing(t *testing.T) {
	lg := newLog(t, 4)
	w := table.NewWriter(lg, table.String(), table.WriterOptions{})
	for name, p := range map[string]table.Patch[string]{
		"contradiction": {Set: rows{"a": "1", "b": "2"}, Delete: []string{"a"}},
		"large value":   {Set: rows{"a": "1", "b": "2", "c": strings.Repeat("v", 9<<20)}},
		"long key":      {Set: rows{"a": "1", "b": "2"}, Delete: []string{strings.Repeat("k", log.MaxKeyBytes+1)}},
	} {
		if _, err := w.Patch(t.Context(), p); !errors.Is(err, log.ErrRefused) {
			t.Errorf("%s: got %v, want ErrRefused", name, err)
		}
	}
	if empty := must(w.Patch(t.Context(), table.Patch[string]{})); !empty.Covers(must(lg.End(t.Context()))) {
		t.Error("something was written")
	}
}

func TestPartialPatchNamesWhatIsStored(t *testing.T) {
	lg := &hookedLog{Log: newLog(t, 2), onAppend: func(partition int) error { return []error{nil, log.ErrUnavailable}[partition] }}
	set := rows{}
	for i := range 10 {
		set[fmt.Sprint(i)] = "v"
	}
	_, err := table.NewWriter(lg, table.String(), table.WriterOptions{}).Patch(t.Context(), table.Patch[string]{Set: set})
	partial, ok := errors.AsType[*table.PartialError](err)
	if !ok || !errors.Is(err, log.ErrUnknownOutcome) || !errors.Is(err, log.ErrUnavailable) {
		t.Fatalf("got %v", err)
	}
	if stored := slices.Sorted(maps.Keys(contents(t, open(t, lg, table.Options{})))); !slices.Equal(partial.Stored, stored) {
		t.Errorf("the error names %q, and the table has %q", partial.Stored, stored)
	}
}

func TestPipelineKeepsEachKeysOrder(t *testing.T) {
	lg := newLog(t, 3)
	pipeline := table.NewWriter(lg, table.String(), table.WriterOptions{}).Pipeline(t.Context())
	padding, want := strings.Repeat(" ", 10_000), rows{}
	var writers sync.WaitGroup
	for _, key := range []string{"a", "b", "c", "d"} {
		want[key] = "199" + padding
		writers.Go(func() {
			for i := range 200 {
				if err := pipeline.Put(key, fmt.Sprint(i, padding)); err != nil {
					t.Error(err)
				}
			}
			must(pipeline.Flush())
		})
	}
	writers.Wait()
	if err := pipeline.Put("large", strings.Repeat("v", 9<<20)); !errors.Is(err, log.ErrTooLarge) {
		t.Errorf("a large record: %v", err)
	}
	if position := must(pipeline.Close()); !position.Covers(must(lg.End(t.Context()))) || pipeline.Stored() != 800 {
		t.Errorf("stored %d records", pipeline.Stored())
	}
	if err := pipeline.Put("late", ""); !errors.Is(err, log.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
	expect(t, open(t, lg, table.Options{}), want)
}

func TestPipelineStopsAtAFailure(t *testing.T) {
	appends := 0
	lg := &hookedLog{Log: newLog(t, 1), onAppend: func(int) error {
		if appends++; appends == 2 {
			return log.ErrUnavailable
		}
		return nil
	}}
	pipeline := table.NewWriter(lg, table.String(), table.WriterOptions{}).Pipeline(t.Context())
	check(t, pipeline.Put("a", "1"))
	must(pipeline.Flush())
	check(t, pipeline.Put("b", "2"))
	_, flushErr := pipeline.Flush()
	if err := pipeline.Put("c", "3"); !errors.Is(err, log.ErrUnavailable) || !errors.Is(flushErr, log.ErrUnavailable) || pipeline.Stored() != 1 {
		t.Errorf("Flush gave %v and Put %v, with %d stored", flushErr, err, pipeline.Stored())
	}
	expect(t, open(t, lg, table.Options{}), rows{"a": "1"})
}

// swappedLog is a topic that can be deleted and made again.
type swappedLog struct{ log.Log }

func TestPositionNamesTheTopicThatWasWritten(t *testing.T) {
	lg := &swappedLog{newLog(t, 1)}
	patch(t, lg, rows{"a": "1", "b": "2", "c": "3"})
	w := table.NewWriter(lg, table.String(), table.WriterOptions{})
	must(w.Put(t.Context(), "d", "4"))
	lg.Log = newLog(t, 1)
	if position := must(w.Put(t.Context(), "e", "5")); position.LogID() != must(lg.Info(t.Context())).ID {
		t.Error("the position names the deleted topic")
	}
}

func TestAListenersPanicFailsAPipeline(t *testing.T) {
	for want, opts := range map[error]table.WriterOptions{
		log.ErrRefused:        {BeforeCommit: []func(context.Context, table.Commit) error{func(context.Context, table.Commit) error { panic("oops") }}},
		log.ErrUnknownOutcome: {AfterCommit: []func(context.Context, table.Commit){func(context.Context, table.Commit) { panic("oops") }}},
	} {
		p := table.NewWriter(newLog(t, 1), table.String(), opts).Pipeline(t.Context())
		check(t, p.Put("a", "1"))
		if _, err := p.Close(); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
