package integration

import (
	"errors"
	"testing"
	"time"

	"github.com/tabled/tabled/integration/internal/broker"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// TestPulsarOutage has two cases share a broker, since the first one's outage
// gives the backup for the second.
func TestPulsarOutage(t *testing.T) {
	t.Parallel()
	p := ownPulsar(t, broker.PulsarOptions{})
	shortened := newReadTopic(t, p, 1, true)
	shortened.put("a=1", "b=1")
	older := shortened.savedView()
	var restore func() error
	if !t.Run("ReadsGoOn", func(t *testing.T) {
		r := newReadTopic(t, p, 1, true)
		testPulsarReadsGoOn(t, r, func() {
			var err error
			restore, err = p.Backup()
			r.must(err)
		})
	}) || restore == nil {
		return
	}
	t.Run("RestoredFromABackup", func(t *testing.T) {
		shortened.t, shortened.ctx = t, patientContext(t)
		testPulsarRestored(shortened, older, restore)
	})
}

func testPulsarReadsGoOn(t *testing.T, r *readTopic, kill func()) {
	r.put("a=1", "b=1")
	stopped, hasty := r.savedView(), r.cfg
	hasty.Timeout, hasty.Lazy = 5*time.Second, true
	live := r.listenedView(r.open(hasty), table.Options{})
	strict := r.listenedView(r.open(hasty), table.Options{MaxStaleness: 10 * time.Second})

	kill()
	r.await("the status to say stale", func() bool { return live.Status().State == table.StateStale })
	if s := live.holds("a=1", "b=1").Status(); s.Since.IsZero() || s.Error == "" || s.AsOf.After(s.Since) {
		t.Errorf("with the broker down, the status is %+v", s)
	}
	_, err := table.Open(r.ctx, r.open(hasty), table.String(), stopped)
	r.wantError(err, log.ErrUnavailable, "")
	stopped.StartOffline = true
	offline := r.listenedView(r.open(hasty), stopped).holds("a=1", "b=1")
	if s := offline.Status(); s.State != table.StateStale {
		t.Errorf("a view that started offline has the status %+v", s)
	}
	r.await("MaxStaleness to fail reads", func() bool {
		_, _, err := strict.Get("a")
		return errors.Is(err, table.ErrBehind)
	})

	r.must(r.broker.Restart(r.ctx))
	r.put("a", "c=1")
	r.await("reads to be answered again", func() bool { _, _, err := strict.Get("c"); return err == nil })
	for _, v := range []*pulsarView{live, strict, offline} {
		v.reaches("b=1", "c=1").rebuilt(false)
	}
}

// testPulsarRestored takes a topic of a=1 and b=1, and a view of it, as they are
// in the backup. A restored broker gives out the lost ledgers' numbers again.
func testPulsarRestored(r *readTopic, older table.Options, restore func() error) {
	r.put("a=2", "b", "lost=1")
	live, shorter, regrown := r.listenedView(r.Log, table.Options{}), r.savedView(), r.savedView()

	r.must(restore())
	r.must(r.broker.Restart(r.ctx))
	live.reaches("a=1", "b=1").rebuilt(true)
	r.listenedView(r.Log, shorter).holds("a=1", "b=1").rebuilt(true)

	want := append([]string{"a=1", "b=1"}, r.fill("k", 3, 3, 1)...)
	r.listenedView(r.Log, regrown).holds(want...).rebuilt(true)
	r.listenedView(r.Log, older).holds(want...).rebuilt(false)
	live.reaches(want...)
}
