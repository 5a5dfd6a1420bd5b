package logtest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/tabled/tabled/log"
)

var errVeto = errors.New("veto")

func pass(context.Context, log.Position) error   { return nil }
func reject(context.Context, log.Position) error { return errVeto }

// Conditional returns lg with its conditional appends on.
func Conditional(lg log.Log) log.Log {
	if transactor, ok := lg.(log.Transactor); ok {
		return transactor.Transactional()
	}
	return lg
}

func newConditionalFixture(t *testing.T, h Harness) *fixture {
	t.Helper()
	f := newFixture(t, h, log.CreateOptions{})
	if f.Log = Conditional(f.Log); !f.info().Conditional {
		t.Skip("the log takes no checks")
	}
	return f
}

// appendIf stores records in partition 0 under a check that passes.
func (f *fixture) appendIf(records ...log.Record) {
	f.t.Helper()
	if _, err := f.Append(f.ctx, 0, records, pass); err != nil {
		f.t.Fatalf("Append with a check that passes: %v", err)
	}
}

// appendRejected offers records to partition 0 under a check that fails.
func (f *fixture) appendRejected(records ...log.Record) {
	f.t.Helper()
	if _, err := f.Append(f.ctx, 0, records, reject); !errors.Is(err, errVeto) || errors.Is(err, log.ErrUnknownOutcome) {
		f.t.Fatalf("Append with a check that fails = %v, want only the check's error", err)
	}
}

func checkDecides(t *testing.T, h Harness) {
	f := newFixture(t, h, log.CreateOptions{Partitions: 2})
	first := f.append(1, put("a", "1"))
	var before log.Position
	id, err := f.Append(f.ctx, 1, []log.Record{put("b", "2")}, func(_ context.Context, at log.Position) error {
		before = at
		return nil
	})
	if !f.info().Conditional {
		if !errors.Is(err, log.ErrRefused) {
			t.Errorf("Append with a check, on a log that takes none = %v, want ErrRefused", err)
		}
		f.append(1, put("d", "4"))
		f.wantRecords(f.all(), 1, "a=1", "d=4")
		return
	}
	if err != nil {
		t.Fatalf("Append with a check that passes: %v", err)
	}
	if !before.Covers(first.Position()) || before.Covers(id.Position()) {
		t.Errorf("the check was at %v, want after %v and not after %v", before.Offset(1), first, id)
	}
	if _, err := f.Append(f.ctx, 1, []log.Record{put("c", "3")}, reject); !errors.Is(err, errVeto) {
		t.Errorf("Append with a check that fails = %v, want the check's error", err)
	}
	f.append(1, put("d", "4"))
	f.wantRecords(f.all(), 1, "a=1", "b=2", "d=4")
}

func checkExcludes(t *testing.T, h Harness) {
	const writers, writes = 4, 5
	f := newConditionalFixture(t, h)
	var mu sync.Mutex
	checkedAt := map[string]log.Offset{}
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for i := range writes {
				key := fmt.Sprint(w, "/", i)
				var check log.Check
				if w > 0 { // one writer is plain, and must not come between either
					check = func(_ context.Context, before log.Position) error {
						mu.Lock()
						defer mu.Unlock()
						checkedAt[key] = before.Offset(0)
						return nil
					}
				}
				if _, err := f.Append(f.ctx, 0, []log.Record{put(key, "v")}, check); err != nil {
					t.Errorf("Append: %v", err)
				}
			}
		})
	}
	wg.Wait()
	records := f.all().records(0)
	if len(records) != writers*writes || len(checkedAt) != (writers-1)*writes {
		t.Fatalf("read %d records, after %d checks", len(records), len(checkedAt))
	}
	var floor log.Offset
	for _, r := range records {
		if at, ok := checkedAt[string(r.Key)]; ok && (at.Compare(floor) < 0 || at.Compare(r.Offset) > 0) {
			t.Errorf("%s was checked at %v, want from %v to %v", r.Key, at, floor, r.Offset)
		}
		floor = r.Offset.Next()
	}
}

func checkCanRead(t *testing.T, h Harness) {
	f := newConditionalFixture(t, h)
	appendSeeing := func(r log.Record, want ...string) {
		t.Helper()
		var got batches
		_, err := f.Append(f.ctx, 0, []log.Record{r}, func(ctx context.Context, before log.Position) error {
			got = nil
			err := f.read(ctx, log.Position{}, nil, func(b log.Batch) error {
				if got = append(got, b); b.Exact && b.Next.Compare(before.Offset(0)) >= 0 {
					return errEnough
				}
				return nil
			})
			if errors.Is(err, errEnough) {
				return nil
			}
			return err
		})
		if err != nil {
			t.Fatalf("Append with a check that reads: %v", err)
		}
		f.wantRecords(got, 0, want...)
	}
	appendSeeing(put("a", "1"))
	appendSeeing(put("b", "2"), "a=1")
	f.appendRejected(put("c", "3"))
	appendSeeing(put("d", "4"), "a=1", "b=2")
}

func checkCancelled(t *testing.T, h Harness) {
	f := newConditionalFixture(t, h)
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	_, err := f.Append(ctx, 0, []log.Record{put("a", "1")}, func(ctx context.Context, _ log.Position) error {
		cancel()
		<-ctx.Done()
		return ctx.Err()
	})
	if !errors.Is(err, context.Canceled) || errors.Is(err, log.ErrUnknownOutcome) {
		t.Errorf("Append that is cancelled in its check = %v, want only the context's error", err)
	}
	f.appendIf(put("b", "2"))
	f.wantRecords(f.all(), 0, "b=2")
}

func checkLoserStaysOut(t *testing.T, h Harness) {
	f := newConditionalFixture(t, h)
	f.appendIf(put("a", "old"))
	f.appendIf(put("a", "winner"), put("b", "winner"))
	f.appendRejected(put("a", "loser"), tombstone("b"))
	h.Compact(t, f.Log)
	f.restart()
	f.wantRecords(f.all(), 0, "a=winner", "b=winner")
}
