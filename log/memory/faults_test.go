package memory_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

func TestInjectedFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		want := func(err, target error) {
			t.Helper()
			if !errors.Is(err, target) {
				t.Fatalf("got %v, want %v", err, target)
			}
		}
		lg, err := memory.New(log.CreateOptions{})
		want(err, nil)
		defer lg.Close()
		view, err := table.Open(ctx, lg, table.String(), table.Options{})
		want(err, nil)
		defer view.Close()
		w := table.NewWriter(lg, table.String(), table.WriterOptions{})

		for key, stored := range map[string]bool{"kept": true, "lost": false} {
			lg.LoseNextAnswer(stored)
			_, err = w.Put(ctx, key, "1")
			want(err, log.ErrUnknownOutcome)
			if _, found, err := view.GetFresh(ctx, key); found != stored || err != nil {
				t.Errorf("%s: found is %v, %v", key, found, err)
			}
		}

		before := view.Position()
		lg.SetOutage(true)
		_, err = w.Put(ctx, "a", "1")
		want(err, log.ErrUnavailable)
		if synctest.Wait(); view.Status().State != table.StateStale {
			t.Errorf("in an outage the view is %s", view.Status().State)
		}
		lg.SetOutage(false)
		_, err = w.Delete(ctx, "kept")
		want(err, nil)
		want(view.Refresh(ctx), nil)

		want(lg.Purge(ctx), nil)
		want(lg.Read(ctx, before, nil, func(*log.Batch) error { return errors.New("the read went on") }), log.ErrStale)
	})
}
