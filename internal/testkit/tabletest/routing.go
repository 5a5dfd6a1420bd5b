package tabletest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// LonePartitions is how many partitions [WritesFindALoneRecord] needs. Each gets a small
// share of a sample.
const LonePartitions = 32

const loneKey = "lone"

// loneWrite replaces or deletes the lone record, whose time is some way from now.
type loneWrite struct {
	ahead time.Duration
	want  string // empty if it deletes
	write func(context.Context, *table.Writer[string]) (log.Position, error)
}

var loneWrites = map[string]loneWrite{
	"put over a clock that is ahead": {30 * time.Minute, "new", func(ctx context.Context, w *table.Writer[string]) (log.Position, error) {
		return w.Put(ctx, loneKey, "new")
	}},
	"put with an earlier time": {-time.Minute, "new", func(ctx context.Context, w *table.Writer[string]) (log.Position, error) {
		return w.Put(ctx, loneKey, "new", table.Timestamp(time.Now().Add(-time.Hour)))
	}},
	"put": {-time.Minute, "new", func(ctx context.Context, w *table.Writer[string]) (log.Position, error) {
		return w.Put(ctx, loneKey, "new")
	}},
	"delete": {-time.Minute, "", func(ctx context.Context, w *table.Writer[string]) (log.Position, error) {
		return w.Delete(ctx, loneKey)
	}},
	"put and delete in a pipeline": {-time.Minute, "", func(ctx context.Context, w *table.Writer[string]) (log.Position, error) {
		p := w.Pipeline(ctx)
		queued := cmp.Or(p.Put(loneKey, "new"), p.Delete(loneKey))
		position, err := p.Close()
		return position, cmp.Or(queued, err)
	}},
}

// WritesFindALoneRecord fills one partition of a new log with some records of 5 kB, which
// must be more than its share of a sample. One of them is misplaced. A writer with no view
// must still replace it, and leave no value that a purge of tombstones would bring back.
func WritesFindALoneRecord(t *testing.T, records int, newLog func(*testing.T) log.Log) {
	t.Helper()
	for name, c := range loneWrites {
		t.Run(name, func(t *testing.T) {
			ctx, lg := t.Context(), newLog(t)
			fillAroundLone(t, lg, records, time.Now().Add(c.ahead))
			writer := table.NewWriter(lg, table.String(), table.WriterOptions{})
			defer writer.Close()
			position, err := c.write(ctx, writer)
			if err != nil {
				t.Fatal(err)
			}
			view, err := table.Open(ctx, lg, table.String(), table.Options{})
			if err != nil {
				t.Fatal(err)
			}
			defer view.Close()
			if err := view.WaitFor(ctx, position); err != nil {
				t.Fatal(err)
			}
			if value, _, err := view.Get(loneKey); value != c.want || err != nil {
				t.Errorf("the view has %q, %v", value, err)
			}
			for partition, value := range loneValues(t, lg) {
				if value != c.want {
					t.Errorf("partition %d ends with %q", partition, value)
				}
			}
		})
	}
}

// SubsetFindsALoneRecord fills an empty log as [WritesFindALoneRecord] does. The subset that
// should have the misplaced key must neither call it absent, nor write it on that condition.
// open opens the log anew each time, so that nothing learnt is shared.
func SubsetFindsALoneRecord(t *testing.T, records int, open func() log.Log) {
	t.Helper()
	ctx, lg := t.Context(), open()
	opts := table.Options{Dir: t.TempDir(), Subset: []int{lg.Route(loneKey, LonePartitions)}}
	refusals := func(opts table.Options) (get, put error) {
		lg := open()
		view, err := table.Open(ctx, lg, table.String(), opts)
		if err != nil {
			t.Fatal(err)
		}
		defer view.Close()
		if _, _, get = view.Get(loneKey); get == nil {
			return nil, nil
		}
		writer := table.NewWriter(lg, table.String(), table.WriterOptions{})
		defer writer.Close()
		_, put = writer.PutIf(ctx, view, loneKey, "new", table.IfAbsent())
		return get, put
	}
	if get, _ := refusals(opts); get != nil {
		t.Errorf("an empty log gives %v", get)
	}
	fillAroundLone(t, lg, records, time.Now())
	for name, opts := range map[string]table.Options{"restarted": opts, "new": {Subset: opts.Subset}} {
		if get, put := refusals(opts); !errors.Is(get, table.ErrOutsideSubset) || !errors.Is(put, log.ErrRefused) {
			t.Errorf("a %s subset's get gives %v, and its conditional put %v", name, get, put)
		}
	}
}

func fillAroundLone(t *testing.T, lg log.Log, records int, at time.Time) {
	t.Helper()
	partition := (lg.Route(loneKey, LonePartitions) + 1) % LonePartitions
	var all []log.Record
	for i, value := 0, bytes.Repeat([]byte("x"), 5000); len(all) < records; i++ {
		if key := fmt.Sprint("key-", i); lg.Route(key, LonePartitions) == partition {
			all = append(all, log.Record{Key: []byte(key), Value: value})
		}
	}
	all[records*2/5] = log.Record{Key: []byte(loneKey), Value: []byte("old"), Time: at}
	for batch := range slices.Chunk(all, 3) {
		if _, err := lg.Append(t.Context(), partition, batch, nil); err != nil {
			t.Fatal(err)
		}
	}
}

// loneValues returns the lone key's last value in each partition that has a record of it.
func loneValues(t *testing.T, lg log.Log) map[int]string {
	t.Helper()
	end, err := lg.End(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var partitions []int
	for partition := range end.Offsets() {
		partitions = append(partitions, partition)
	}
	var mu sync.Mutex
	values := map[int]string{}
	_, err = logio.ReadTo(t.Context(), lg, log.Position{}, end, partitions, func(b *log.Batch) error {
		mu.Lock()
		defer mu.Unlock()
		for _, r := range b.Records {
			if string(r.Key) == loneKey {
				values[b.Partition] = string(r.Value)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return values
}
