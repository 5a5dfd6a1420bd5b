package table_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

// beforeNextRead is a log that runs a function just before its next read.
type beforeNextRead struct {
	*memory.Log
	run atomic.Pointer[func()]
}

func (l *beforeNextRead) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	if run := l.run.Swap(nil); run != nil {
		(*run)()
	}
	return l.Log.Read(ctx, from, partitions, fn)
}

// No log calls a read from its start stale. Here the view still has a row when the watch
// resumes from there, and the log has lost every record of its key before the watch reads it.
func TestResumeFromTheStartMissesNoPurgedKey(t *testing.T) {
	ctx := patient(t)
	lg := &beforeNextRead{Log: must(memory.New(log.CreateOptions{Partitions: 1}))}
	defer lg.Close()
	v := must(table.Open(ctx, lg, table.String(), table.Options{}))
	defer v.Close()
	w := table.NewWriter(lg.Log, table.String(), table.WriterOptions{})
	var from log.Position
	for change, err := range v.Watch(ctx, table.WatchOptions{}) {
		from = must(change, err).Position
		break
	}
	must(w.Put(ctx, "a", "1"))
	if err := v.WaitFor(ctx, must(w.Put(ctx, "b", "1"))); err != nil {
		t.Fatal(err)
	}

	lg.run.Store(new(func() {
		must(w.Delete(ctx, "a"))
		must(w.Put(ctx, "c", "1"))
		if err := lg.Purge(ctx); err != nil {
			t.Error(err)
		}
	}))
	for change, err := range v.Watch(ctx, table.WatchOptions{From: from}) {
		if !errors.Is(err, log.ErrStale) {
			t.Errorf("the resume, which cannot know of a, gave %+v, %v", change, err)
		}
		break
	}
}
