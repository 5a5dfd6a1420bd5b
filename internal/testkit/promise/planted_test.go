package promise_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/engine/expiry"
	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/internal/testkit/effort"
	"github.com/tabled/tabled/internal/testkit/promise"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// bug is a fault in a wrapper around the real log or the real view.
type bug struct {
	promise, name string
	writes        func(log.Log) log.Log // the writers' log
	reads         func(log.Log) log.Log // a view's log
	view          func(promise.View) promise.View
	clock         func() time.Time      // a view's, in place of the run's
	timed         func(log.Log) log.Log // the log of the renewer and the sweepers
}

var bugs = []bug{
	{promise: "fold", name: "a reader skips records", reads: filtered(func(r log.Record) bool { return r.Offset.Int64()%7 == 0 && !isHead(string(r.Key)) })},
	{promise: "fold", name: "the position lags the rows", view: func(v promise.View) promise.View { return stuckPosition{v} }},
	{promise: "ready", name: "loading looks like absent", view: func(v promise.View) promise.View { return absentWhileLoading{v} }},
	{promise: "no-zombies", name: "a reader goes on past a purged tombstone", reads: func(lg log.Log) log.Log { return neverStale{lg} }},
	{promise: "no-zombies", name: "listeners are not told what vanished", view: withholding(func(c table.Change[string]) bool {
		return c.Kind == table.Delete && c.Version == (log.EventID{})
	})},
	{promise: "atomic", name: "a batch comes in halves", reads: func(lg log.Log) log.Log { return halving{lg} }},
	{promise: "read-your-writes", name: "a wait does not wait", view: func(v promise.View) promise.View { return waitless{v} }},
	{promise: "watch", name: "a gap", view: withholding(func(c table.Change[string]) bool {
		return c.Kind == table.Put && c.Version.Offset.Int64()%11 == 0 && !isHead(c.Key)
	})},
	{promise: "watch", name: "a repeat", view: func(v promise.View) promise.View { return repeating{v} }},
	{promise: "durable", name: "a write is acknowledged and dropped", writes: once(func(_ appendFunc, partition int, end log.Position) (log.EventID, error) {
		return log.EventID{Partition: partition, Offset: end.Offset(partition)}, nil
	})},
	{promise: "durable", name: "a retry doubles a write", writes: once(func(store appendFunc, _ int, _ log.Position) (log.EventID, error) {
		defer func() { _, _ = store() }()
		return store()
	})},
	{promise: "durable", name: "a stored write is said to have failed", writes: once(func(store appendFunc, _ int, _ log.Position) (log.EventID, error) {
		_, _ = store()
		return log.EventID{}, log.ErrUnavailable
	})},
	{promise: "expiry", name: "reads show overdue rows", clock: func() time.Time { return time.Unix(1, 0) }},
	{promise: "expiry", name: "reads hide rows too soon", clock: func() time.Time { return time.Now().AddDate(1, 0, 0) }},
	{promise: "expiry", name: "a sweep beats a renewal", timed: func(lg log.Log) log.Log { return lateSweep{lg} }},
	{promise: "expiry", name: "listeners are not told of a sweep", view: rewriting(func(c *table.Change[string]) {
		if c.Expired {
			c.Kind = table.CaughtUp
		}
	})},
	{promise: "expiry", name: "a sweep looks like a delete", view: rewriting(func(c *table.Change[string]) { c.Expired = false })},
	{promise: "expiry", name: "a delete looks like a sweep", view: rewriting(func(c *table.Change[string]) { c.Expired = c.Kind == table.Delete && c.Version != log.EventID{} })},
}

func TestASweepBeforeTheDeadlineIsCaught(t *testing.T) {
	const now, hour = 1_800_000_000_000, 3_600_000
	history := &promise.History{Timed: promise.Timed{Began: now - hour, Sweeps: []promise.Sweep{{Key: "a", Deadline: now + hour, Sent: now}}}}
	if err := promise.Checkers["expiry"](history); err == nil || !strings.Contains(err.Error(), "before its deadline") {
		t.Errorf("got %v", err)
	}
}

func TestEachCheckerCatchesItsBugs(t *testing.T) {
	effort.Slow(t)
	for name := range promise.Checkers {
		if !slices.ContainsFunc(bugs, func(b bug) bool { return b.promise == name }) {
			t.Errorf("no bug is planted for %s", name)
		}
	}
	for _, b := range bugs {
		t.Run(b.promise+": "+b.name, func(t *testing.T) {
			t.Parallel()
			// Some bugs need a view to be away at the right moment.
			for seed := range uint64(50) {
				history := runWith(t, seed, b)
				if err := promise.Checkers[b.promise](history); err != nil {
					t.Logf("seed %d: %v", seed, err)
					if err := promise.Check(history); err == nil || !strings.Contains(err.Error(), b.promise+": ") {
						t.Errorf("Check does not name the promise: %v", err)
					}
					return
				}
			}
			t.Error("the checker missed it")
		})
	}
}

func runWith(t *testing.T, seed uint64, b bug) *promise.History {
	m := newMachine(t, seed)
	cfg := m.config()
	if b.writes != nil {
		cfg.Open = func(context.Context) (log.Log, error) { return b.writes(client{m}), nil }
	}
	if b.promise != "expiry" {
		cfg.OpenConditional = nil // the bug might keep a listener from the end of the timed keys
	} else if b.timed != nil {
		cfg.OpenConditional = func(context.Context) (log.Log, error) { return b.timed(client{m}), nil }
	}
	start := cfg.StartView
	cfg.StartView = func(ctx context.Context, lg log.Log, opts table.Options) (promise.View, error) {
		if b.reads != nil {
			lg = b.reads(lg)
		}
		if b.clock != nil {
			ctx = expiry.WithClock(ctx, b.clock)
		}
		v, err := start(ctx, lg, opts)
		if err == nil && b.view != nil {
			v = b.view(v)
		}
		return v, err
	}
	m.start(cfg)
	for range 8 {
		m.awaitWrites(50)
		m.compact()
	}
	if b.promise == "expiry" {
		m.await("rows are swept", func() bool { return m.run.Counts().Swept >= 10 })
	}
	return m.finish()
}

func isHead(key string) bool { return strings.Contains(key, "/head-") }

type filteredLog struct {
	log.Log
	drop func(log.Record) bool
}

func filtered(drop func(log.Record) bool) func(log.Log) log.Log {
	return func(lg log.Log) log.Log { return filteredLog{lg, drop} }
}

func (l filteredLog) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	return l.Log.Read(ctx, from, partitions, func(b *log.Batch) error {
		rest := *b
		rest.Records = slices.DeleteFunc(slices.Clone(b.Records), l.drop)
		return fn(&rest)
	})
}

// neverStale resumes at an offset whatever was purged, as a plain consumer does.
type neverStale struct{ log.Log }

func (l neverStale) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	var mu sync.Mutex
	for {
		err := l.Log.Read(ctx, log.Position{}, partitions, func(b *log.Batch) error {
			mu.Lock()
			next := from.Offset(b.Partition)
			mu.Unlock()
			if b.Next.Compare(next) < 0 {
				return nil
			}
			rest := *b
			rest.Records = slices.DeleteFunc(slices.Clone(b.Records), func(r log.Record) bool { return r.Offset.Compare(next) < 0 })
			err := fn(&rest)
			mu.Lock()
			defer mu.Unlock()
			from = from.With(b.Partition, b.Next, "")
			return err
		})
		if !errors.Is(err, log.ErrStale) {
			return err
		}
	}
}

type halving struct{ log.Log }

func (l halving) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	return l.Log.Read(ctx, from, partitions, func(b *log.Batch) error {
		second := *b
		if half := len(b.Records) / 2; half > 0 {
			first := *b
			first.Records, first.Next, second.Records = b.Records[:half], b.Records[half].Offset, b.Records[half:]
			if err := fn(&first); err != nil {
				return err
			}
		}
		return fn(&second)
	})
}

type appendFunc func() (log.EventID, error)

// faultyAppend hands one append, early in the run, to a function.
type faultyAppend struct {
	log.Log
	appends *atomic.Int64
	instead func(store appendFunc, partition int, end log.Position) (log.EventID, error)
}

func once(instead func(appendFunc, int, log.Position) (log.EventID, error)) func(log.Log) log.Log {
	return func(lg log.Log) log.Log { return faultyAppend{lg, new(atomic.Int64), instead} }
}

func (l faultyAppend) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	store := func() (log.EventID, error) { return l.Log.Append(ctx, partition, records, check) }
	if end, err := l.End(ctx); l.appends.Add(1) == 20 && err == nil {
		return l.instead(store, partition, end)
	}
	return store()
}

type stuckPosition struct{ promise.View }

func (stuckPosition) Position() log.Position { return log.Position{} }

type waitless struct{ promise.View }

func (waitless) WaitFor(context.Context, log.Position) error { return nil }

type absentWhileLoading struct{ promise.View }

func (v absentWhileLoading) Scan(ctx context.Context, r table.Range) iter.Seq2[table.Row[string], error] {
	return func(yield func(table.Row[string], error) bool) {
		for row, err := range v.View.Scan(ctx, r) {
			if errors.Is(err, table.ErrNotReady) || !yield(row, err) {
				return
			}
		}
	}
}

type withholder struct {
	promise.View
	drop func(table.Change[string]) bool
}

func withholding(drop func(table.Change[string]) bool) func(promise.View) promise.View {
	return func(v promise.View) promise.View { return withholder{v, drop} }
}

func (v withholder) Watch(ctx context.Context, opts table.WatchOptions) iter.Seq2[table.Change[string], error] {
	return func(yield func(table.Change[string], error) bool) {
		for change, err := range v.View.Watch(ctx, opts) {
			if (!change.More || !v.drop(change)) && !yield(change, err) {
				return
			}
		}
	}
}

// repeating tells the last existing row again, as a change.
type repeating struct{ promise.View }

func (v repeating) Watch(ctx context.Context, opts table.WatchOptions) iter.Seq2[table.Change[string], error] {
	return func(yield func(table.Change[string], error) bool) {
		var last table.Change[string]
		for change, err := range v.View.Watch(ctx, opts) {
			if !yield(change, err) {
				return
			}
			if change.Kind == table.CaughtUp && last.Kind == table.Existing &&
				!yield(table.Change[string]{Kind: table.Put, Row: last.Row, Position: change.Position}, nil) {
				return
			}
			last = change
		}
	}
}

// lateSweep stores a conditional batch a while after it was asked to, and unchecked.
type lateSweep struct{ log.Log }

func (l lateSweep) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	if check != nil {
		if err := backoff.Sleep(ctx, 100*pace); err != nil {
			return log.EventID{}, err
		}
	}
	return l.Log.Append(ctx, partition, records, nil)
}

type rewriter struct {
	promise.View
	edit func(*table.Change[string])
}

func rewriting(edit func(*table.Change[string])) func(promise.View) promise.View {
	return func(v promise.View) promise.View { return rewriter{v, edit} }
}

func (v rewriter) Watch(ctx context.Context, opts table.WatchOptions) iter.Seq2[table.Change[string], error] {
	return func(yield func(table.Change[string], error) bool) {
		for change, err := range v.View.Watch(ctx, opts) {
			if v.edit(&change); !yield(change, err) {
				return
			}
		}
	}
}
