package tabletest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func liveAndReplayAgree(t *testing.T, b Backend) {
	s := newScene(t, b, log.CreateOptions{})
	open := func(opts table.Options) *table.View[int] {
		view, err := table.Open(s.ctx, s.log, table.JSON[int](), opts)
		s.must("open a view", err)
		t.Cleanup(func() { s.must("close a view", view.Close()) })
		return view
	}
	s.write("spoilt=1 mended=bad")
	live, warm := open(table.Options{}), s.save()
	for range 2 {
		if b.NoKeyless {
			b.AppendKeyless(t, s.log)
		} else {
			s.append(0, log.Record{Value: []byte("1")})
		}
	}
	headed := record("headed=3")
	headed.Headers = []log.Header{{Key: "h", Value: []byte("x")}}
	s.append(0, headed)
	s.write("spoilt=bad mended=2 never-set", "gone=bad gone", "twice=1 twice=4")
	s.must("refresh", live.Refresh(s.ctx))

	var first []string
	for name, view := range map[string]*table.View[int]{"live": live, "warm": open(warm), "cold": open(table.Options{})} {
		var values, metadata []string
		for _, key := range []string{"gone", "headed", "mended", "never-set", "spoilt", "twice"} {
			row, found, err := view.Row(key)
			if _, bad := errors.AsType[*table.KeyError](err); bad {
				values = append(values, key+" is bad")
			} else if s.must("Row", err); found {
				values = append(values, fmt.Sprint(key, "=", row.Value))
			}
			metadata = append(metadata, fmt.Sprint(row.Version, row.Time.UnixMilli(), row.Headers, err))
		}
		if want := []string{"headed=3", "mended=2", "spoilt is bad", "twice=4"}; !slices.Equal(values, want) {
			t.Errorf("the %s view holds %q, want %q", name, values, want)
		}
		if status := view.Status(); status.Rows != 4 || status.Keyless != 2 || status.TwoSources != 0 {
			t.Errorf("the %s view counts %d rows, %d keyless and %d with two sources, want 4, 2 and 0", name, status.Rows, status.Keyless, status.TwoSources)
		}
		if first == nil {
			first = metadata
		} else if !slices.Equal(metadata, first) {
			t.Errorf("the %s view has the metadata\n%q, and another\n%q", name, metadata, first)
		}
	}
}

// Offsets are not known before a write, so each value names its write, and the
// writer notes the offset.
func metadataMatchesTheValue(t *testing.T, b Backend) {
	const writes = 100
	s := newScene(t, b, log.CreateOptions{})
	view := s.open(s.log, table.Options{})
	type sighting struct {
		row      table.Row[string]
		position log.Position
		token    string
	}
	var seen []sighting
	var reader sync.WaitGroup
	ctx, cancel := context.WithCancel(s.ctx)
	defer reader.Wait()
	defer cancel()
	reader.Go(func() {
		for last := ""; last != strconv.Itoa(writes-1) && ctx.Err() == nil; time.Sleep(50 * time.Microsecond) {
			row, found, err := view.Row("k")
			if position := view.Position(); found && row.Value != last {
				seen, last = append(seen, sighting{row, position, position.String()}), row.Value
			} else if err != nil {
				t.Errorf("Row: %v", err)
				return
			}
		}
	})
	ids, start := map[string]log.EventID{}, time.Now().Truncate(time.Millisecond)
	for i := range writes {
		value := strconv.Itoa(i)
		ids[value] = s.append(0, record("neighbour="+value), log.Record{
			Key: []byte("k"), Value: []byte(value), Time: start.Add(time.Duration(i) * time.Millisecond),
			Headers: []log.Header{{Key: "write", Value: []byte(value)}},
		})
	}
	reader.Wait()
	s.must("the reader", ctx.Err())

	for _, at := range seen {
		row := at.row
		if row.Version != ids[row.Value] || fmt.Sprint(row.Time.Sub(start).Milliseconds()) != row.Value ||
			len(row.Headers) != 1 || string(row.Headers[0].Value) != row.Value {
			t.Errorf("the write at %v was read as %+v", ids[row.Value], row)
		}
		if !at.position.Covers(row.Version.Position()) || at.position.String() != at.token {
			t.Errorf("after version %v was read the position was %s, and is now %v", row.Version, at.token, at.position)
		}
	}
}

// wantOnEveryPath checks a view that tailed, one that catches up from disk, and
// bulk loads.
func (s *scene) wantOnEveryPath(live *table.View[string], warm table.Options, want rows, twoSources int64) {
	s.t.Helper()
	s.must("refresh", live.Refresh(s.ctx))
	for name, view := range map[string]*table.View[string]{
		"the live view":           live,
		"a warm view":             s.open(s.log, warm),
		"a cold view":             s.open(s.log, table.Options{}),
		"a cold view that spills": s.open(s.log, table.Options{Dir: s.t.TempDir(), MemoryBudget: leastMemory}),
	} {
		s.want(name, view, want)
		if status := view.Status(); status.TwoSources != twoSources || status.Rows != int64(len(want)) {
			s.t.Errorf("%s counts %d rows and %d with two sources, want %d and %d", name, status.Rows, status.TwoSources, len(want), twoSources)
		}
	}
}

func twoSources(t *testing.T, b Backend) {
	type source struct {
		partition, millis int
		value             string
	}
	s := newScene(t, b, log.CreateOptions{Partitions: 3})
	s.write("single=win")
	live, warm := s.open(s.log, table.Options{}), s.save()
	want, count, start := rows{"single": "win"}, int64(0), time.Now()
	watch := s.watch(live, want)
	for name, c := range map[string]struct {
		winner, loser source
		counted       bool
	}{
		"later-time":        {source{0, 2, "=win"}, source{1, 1, "=lose"}, true},
		"higher-partition":  {source{2, 1, "=win"}, source{1, 1, "=lose"}, true},
		"later-tombstone":   {source{0, 2, ""}, source{1, 1, "=lose"}, true},
		"earlier-tombstone": {source{0, 2, "=win"}, source{1, 1, ""}, false}, // nothing can come back
	} {
		for i, order := range [][]source{{c.winner, c.loser}, {c.loser, c.winner}} {
			key := fmt.Sprint(name, i)
			for _, from := range order {
				r := record(key + from.value)
				r.Time = start.Add(time.Duration(from.millis) * time.Millisecond)
				s.must("wait", live.WaitFor(s.ctx, s.append(from.partition, r).Position()))
			}
			if c.winner.value != "" {
				want[key] = "win"
			}
			if c.counted {
				count++
			}
		}
	}
	// Within a partition the time does not count.
	s.append(0, log.Record{Key: []byte("later-offset"), Value: []byte("lose"), Time: start.Add(time.Second)},
		log.Record{Key: []byte("later-offset"), Value: []byte("win"), Time: start})
	want["later-offset"] = "win"
	s.wantOnEveryPath(live, warm, want, count)
	s.must("the watch", watch.reach(s.ctx, want))
}

func grownPartitions(t *testing.T, b Backend) {
	const keys, partitions = 30, 3
	s := newScene(t, b, log.CreateOptions{})
	before, after := table.Patch[string]{Set: rows{}}, table.Patch[string]{Set: rows{}}
	var moved int64
	for i := range keys {
		key := fmt.Sprint("key", i)
		if before.Set[key] = "old"; i%4 == 0 {
			after.Delete = append(after.Delete, key)
		} else {
			after.Set[key] = "new"
		}
		if s.log.Route(key, partitions) != 0 {
			moved++
		}
	}
	_, err := table.NewWriter(s.log, table.String(), table.WriterOptions{}).Patch(s.ctx, before)
	s.must("write", err)
	// The view would not look for partitions by itself before the test ends.
	live, warm := s.open(s.log, table.Options{PartitionRefresh: time.Hour}), s.save()
	watch := s.watch(live, before.Set)

	b.Grow(t, s.log, partitions)
	// Another client writes, which routes by the new count whatever the log holds.
	var written log.Position
	for i := range keys {
		record := log.Record{Key: fmt.Append(nil, "key", i)}
		if value, set := after.Set[string(record.Key)]; set {
			record.Value = []byte(value)
		}
		id, err := s.log.Append(s.ctx, s.log.Route(string(record.Key), partitions), []log.Record{record}, nil)
		s.must("write", err)
		written = written.Merge(id.Position())
	}
	s.must("wait", live.WaitFor(s.ctx, written))
	s.want("the view that waited", live, after.Set)
	s.wantOnEveryPath(live, warm, after.Set, moved)
	s.must("the watch", watch.reach(s.ctx, after.Set))
	s.wantRebuilt("the live view", live, false)
}

// appendCounter counts the appends that reach a log.
type appendCounter struct {
	log.Log
	appends atomic.Int64
}

func (c *appendCounter) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	c.appends.Add(1)
	return c.Log.Append(ctx, partition, records, check)
}

// sizeLimits has a writer refuse one byte too many before it sends anything,
// and views hold what is just within the limits.
func sizeLimits(t *testing.T, b Backend) {
	s := newScene(t, b, log.CreateOptions{})
	s.write("small=1")
	live, warm := s.open(s.log, table.Options{}), s.save()
	info, err := s.log.Info(s.ctx)
	s.must("Info", err)
	counter := &appendCounter{Log: s.log}
	writer := table.NewWriter(counter, table.String(), table.WriterOptions{})
	longestKey, largestValue := strings.Repeat("k", log.MaxKeyBytes), strings.Repeat("v", info.MaxBatchBytes-info.Size(record("large")))
	headed := record("headed=1")
	headed.Headers = []log.Header{{Key: "h"}}
	headed.Headers[0].Value = []byte(strings.Repeat("h", 1+log.MaxHeaderBytes-log.Info{}.Size(log.Record{Headers: headed.Headers})))

	refusals := map[string]error{}
	_, refusals["a put of a long key"] = writer.Put(s.ctx, longestKey+"k", "1")
	_, refusals["a delete of a long key"] = writer.Delete(s.ctx, longestKey+"k")
	_, refusals["a large value"] = writer.Put(s.ctx, "large", largestValue+"v")
	_, refusals["a large patch"] = writer.Patch(s.ctx, table.Patch[string]{Set: rows{"large": largestValue}, Delete: []string{"small"}})
	for name, r := range map[string]log.Record{"key": record(longestKey + "k=1"), "value": record("large=v" + largestValue), "header": headed} {
		pipeline := writer.Pipeline(s.ctx)
		refusals["a pipelined large "+name] = pipeline.Append(r)
		_, _ = pipeline.Close() // it may repeat the refusal
	}
	for name, err := range refusals {
		if !errors.Is(err, log.ErrTooLarge) || len(err.Error()) > 1000 {
			t.Errorf("%s gives %.1000v, want a short ErrTooLarge", name, err)
		}
	}
	if n := counter.appends.Load(); n != 0 {
		t.Errorf("%d refused writes went to the log", n)
	}

	want := rows{longestKey: "1", "large": largestValue}
	for key, value := range want {
		_, err := writer.Put(s.ctx, key, value)
		s.must("a write at the limit", err)
	}
	headed.Headers[0].Value = headed.Headers[0].Value[1:]
	s.append(0, headed)
	want["small"], want["headed"] = "1", "1"
	s.wantOnEveryPath(live, warm, want, 0)
}
