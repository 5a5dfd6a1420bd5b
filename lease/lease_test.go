package lease_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tabled/tabled/lease"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inBubble gives a test two tables of leases on one log, as two processes would have.
func inBubble(t *testing.T, test func(t *testing.T, lg *memory.Log, a, b *lease.Table)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		lg, err := memory.New(log.CreateOptions{Partitions: 2})
		check(t, err)
		defer lg.Close()
		var tables [2]*lease.Table
		for i := range tables {
			tables[i], err = lease.Open(t.Context(), lg, lease.Options{})
			check(t, err)
			defer tables[i].Close()
		}
		test(t, lg, tables[0], tables[1])
	})
}

func TestALeaseIsRenewedUntilItIsReleased(t *testing.T) {
	inBubble(t, func(t *testing.T, lg *memory.Log, a, b *lease.Table) {
		ctx := t.Context()
		first, err := a.Acquire(ctx, "job", "a")
		check(t, err)
		for _, stored := range []bool{true, false} {
			lg.LoseNextAnswer(stored)
			time.Sleep(time.Minute)
		}
		check(t, first.Context().Err())
		if _, err := b.TryAcquire(ctx, "job", "b"); !errors.Is(err, lease.ErrHeld) {
			t.Errorf("TryAcquire = %v", err)
		}
		if h, err := b.Holder(ctx, "job"); err != nil || h.Name != "a" || h.Token != first.Token() {
			t.Errorf("Holder = %+v, %v", h, err)
		}
		released := time.Now().Add(time.Second)
		time.AfterFunc(time.Second, func() { check(t, first.Release(ctx)) })
		second, err := b.Acquire(ctx, "job", "b")
		check(t, err)
		if first.Context().Err() == nil || second.Token().Compare(first.Token()) <= 0 || time.Since(released) > time.Second {
			t.Errorf("the second holder has token %v after %v, %v after the release", second.Token(), first.Token(), time.Since(released))
		}
		check(t, first.Release(ctx))
		if h, err := a.Holder(ctx, "job"); err != nil || h.Name != "b" {
			t.Errorf("after a second release, Holder = %+v, %v", h, err)
		}
	})
}

func TestAContextEndsBeforeTheDeadline(t *testing.T) {
	inBubble(t, func(t *testing.T, lg *memory.Log, a, b *lease.Table) {
		held, err := a.Acquire(t.Context(), "job", "a")
		check(t, err)
		h, err := b.Holder(t.Context(), "job")
		check(t, err)
		lg.SetOutage(true)
		<-held.Context().Done()
		if early := time.Until(h.Deadline); early < time.Second || !errors.Is(context.Cause(held.Context()), lease.ErrLost) {
			t.Errorf("it ended %v early, with %v", early, context.Cause(held.Context()))
		}
		lg.SetOutage(false)
		var seen []bool
		for h, err := range b.Observe(t.Context(), "job") {
			if check(t, err); len(seen) < 2 {
				seen = append(seen, h.Held)
			}
			if !h.Held {
				break
			}
		}
		if !slices.Equal(seen, []bool{true, false}) || held.Context().Err() == nil {
			t.Errorf("an observer saw %v, and the context has %v", seen, held.Context().Err())
		}
	})
}

func TestFrozenRowsAreReadAndOthersRefused(t *testing.T) {
	inBubble(t, func(t *testing.T, lg *memory.Log, a, _ *lease.Table) {
		rows := map[string]string{"v1": `{"lease":1,"holder":"h","token":"0:17"}`, "v2": `{"lease":2}`}
		_, err := table.NewWriter(lg, table.String(), table.WriterOptions{}).Patch(t.Context(), table.Patch[string]{Set: rows}, table.TTL(time.Hour))
		check(t, err)
		if h, err := a.Holder(t.Context(), "v1"); err != nil || h.Name != "h" || h.Token.String() != "0:17" {
			t.Errorf("Holder = %+v, %v", h, err)
		}
		if _, err := a.Acquire(t.Context(), "v2", "a"); !errors.Is(err, log.ErrFormat) {
			t.Errorf("Acquire of a newer format = %v", err)
		}
	})
}
