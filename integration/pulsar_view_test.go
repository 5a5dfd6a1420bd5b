package integration

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar"
	"github.com/tabled/tabled/table"
)

// pulsarView is a view with a listener. Its methods end the test on an error.
type pulsarView struct {
	*table.View[string]
	topic *readTopic

	mu     sync.Mutex
	mirror reading // all that the listener was told
}

func (r *readTopic) listenedView(lg log.Log, opts table.Options) *pulsarView {
	r.t.Helper()
	view, err := table.Open(r.ctx, lg, table.String(), opts)
	r.must(err)
	r.t.Cleanup(func() { r.must(view.Close()) })
	v := &pulsarView{View: view, topic: r}
	_, err = view.Listen(r.ctx, table.WatchOptions{}, func(c table.Change[string], _ error) {
		v.mu.Lock()
		defer v.mu.Unlock()
		switch c.Kind {
		case table.Existing, table.Put:
			v.mirror.texts = append(v.mirror.texts, c.Key+"="+c.Value)
		case table.Delete:
			v.mirror.texts = append(v.mirror.texts, c.Key)
		case table.CaughtUp:
		}
	})
	r.must(err)
	return v
}

// savedView returns the options of a view that has read the topic and stopped.
func (r *readTopic) savedView() table.Options {
	r.t.Helper()
	opts := table.Options{Dir: r.t.TempDir()}
	r.must(r.listenedView(r.Log, opts).Close())
	return opts
}

// holds checks the rows as they are now.
func (v *pulsarView) holds(want ...string) *pulsarView {
	v.topic.t.Helper()
	var got []string
	v.topic.must(v.ForEach(v.topic.ctx, func(key, value string) error { got = append(got, key+"="+value); return nil }))
	v.topic.wantTexts("the view", got, want)
	return v
}

// reaches waits until the view, unprompted, is ready and has told its listener
// of these rows and no others.
func (v *pulsarView) reaches(want ...string) *pulsarView {
	v.topic.t.Helper()
	v.topic.await(fmt.Sprintf("the listener to have %.200s", fmt.Sprint(want)), func() bool {
		s := v.Status()
		v.mu.Lock()
		defer v.mu.Unlock()
		return s.State == table.StateReady && s.Since.IsZero() && slices.Equal(v.mirror.rows(), want)
	})
	return v.holds(want...)
}

func (v *pulsarView) rebuilt(want bool) {
	v.topic.t.Helper()
	if s := v.Status(); (s.Rebuilds > 0) != want {
		v.topic.t.Fatalf("the view rebuilt %d times; %+v", s.Rebuilds, s)
	}
}

func (v *pulsarView) warnsOfExpiry() bool {
	return slices.ContainsFunc(v.Status().Warnings, func(w log.Warning) bool { return w.Code == log.WarnKeysExpire })
}

// recreate deletes the topic under its readers, and makes it again.
func (r *readTopic) recreate() {
	r.t.Helper()
	r.admin(http.MethodDelete, "/partitions?force=true", "")
	r.must(pulsar.Create(r.ctx, r.full, log.CreateOptions{}))
}

func TestPulsarViewRecreatedTopic(t *testing.T) {
	withAndWithoutAdmin(t, func(_ *testing.T, r *readTopic) {
		r.put("a=1", "b=1", "c=1")
		first, second, live := r.savedView(), r.savedView(), r.listenedView(r.Log, table.Options{})
		r.recreate()
		r.listenedView(r.Log, first).holds().rebuilt(true)
		live.reaches().rebuilt(true)

		want := r.fill("k", 10, 1, 1)
		r.listenedView(r.Log, second).holds(want...).rebuilt(true)
		live.reaches(want...)
	})
}

func TestPulsarViewLogStartPastThePosition(t *testing.T) {
	withAndWithoutAdmin(t, func(_ *testing.T, r *readTopic) {
		r.put("a=1", "b=1")
		first, second := r.savedView(), r.savedView()
		r.put("a", "c=1")
		r.trim()
		emptied := r.listenedView(r.Log, first).holds("b=1", "c=1")
		emptied.rebuilt(true)
		r.must(emptied.Close())
		r.listenedView(r.Log, first).holds("b=1", "c=1").rebuilt(false)

		r.put("d=1") // the raw log has a start again
		r.listenedView(r.Log, second).holds("b=1", "c=1", "d=1").rebuilt(true)
	})
}

// The end that the load set out for is gone, and never comes back.
func TestPulsarViewLogShrinksDuringTheLoad(t *testing.T) {
	withAndWithoutAdmin(t, func(_ *testing.T, r *readTopic) {
		r.fill("k", 130, 100, 1) // the broker sends at most 100 entries ahead
		caught, held := make(chan struct{}), make(chan struct{})
		release := sync.OnceFunc(func() { close(held) })
		v, err := table.Start(r.ctx, &dyingLog{Log: r.Log, kill: sync.OnceFunc(func() { close(caught); <-held })}, table.String(), table.Options{})
		r.must(err)
		defer v.Close()
		defer release()
		select {
		case <-caught:
		case <-r.ctx.Done():
			r.t.Fatal("the load never began")
		}
		r.recreate()
		r.put("new=1")
		release()
		r.must(v.Ready(r.ctx))
		(&pulsarView{View: v, topic: r}).holds("new=1")
	})
}

func TestPulsarViewKeysAgeOut(t *testing.T) {
	t.Parallel()
	polling := table.Options{PartitionRefresh: 100 * time.Millisecond}
	t.Run("a TTL is set under a view", func(t *testing.T) {
		t.Parallel()
		r := newReadTopic(t, sharedPulsar(t), 1, true)
		v := r.listenedView(r.Log, polling)
		if v.warnsOfExpiry() {
			t.Fatalf("a sound topic has the warnings %v", v.Status().Warnings)
		}
		r.admin(http.MethodPost, "/messageTTL?messageTTL=3600", "")
		r.admin(http.MethodPost, "/retention", `{"retentionTimeInMinutes":60,"retentionSizeInMB":-1}`)
		r.await("the view to flag the TTL", v.warnsOfExpiry)
	})
	t.Run("the broker's defaults drop a key", func(t *testing.T) {
		t.Parallel()
		w := newPlainTopic(t)
		r := &readTopic{Log: w.Log, t: t, ctx: patientContext(t), broker: w.broker, full: w.cfg, cfg: w.cfg}
		r.put("old=1")
		saved := r.savedView()
		r.await("the key to age out", func() bool {
			r.unload()
			r.admin(http.MethodPost, "/trim", "")
			return len(r.readAll().texts) == 0
		})
		for _, opts := range []table.Options{{}, saved} {
			_, err := table.Open(r.ctx, r.Log, table.String(), opts)
			r.wantError(err, table.ErrPartial, "--allow-partial")
			opts.AllowPartial = true
			if v := r.listenedView(r.Log, opts).holds(); !v.warnsOfExpiry() {
				t.Errorf("the view has the warnings %v", v.Status().Warnings)
			}
		}
	})
}
