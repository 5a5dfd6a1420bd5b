package redis

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/shape"
	"github.com/tabled/tabled/table"
)

// putElsewhere writes to t as another producer would.
func (f *fixture) putElsewhere(key, value string) {
	w, err := f.tables.Writer(f.t.Context(), "t")
	if err == nil {
		_, err = w.Patch(f.t.Context(), table.Patch[[]byte]{Set: map[string][]byte{key: []byte(value)}}, nil, catalog.Metadata{})
	}
	if err != nil {
		f.t.Error(err)
	}
}

// hub returns the server's, once a client has been answered. Admitting that client took the lock.
func (f *fixture) hub() *hub {
	f.server.mu.Lock()
	defer f.server.mu.Unlock()
	return f.server.hub
}

func (f *fixture) endFeed(prefix string) {
	h := f.hub()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.feeds[prefix].stop()
}

// restartFeed ends any feed of a table, and returns once the next use would start another.
func (f *fixture) restartFeed(prefix string) {
	h := f.hub()
	h.mu.Lock()
	defer h.mu.Unlock()
	if old := h.feeds[prefix]; old != nil {
		h.end(old, errFeedEnded)
	}
}

func TestNotifications(t *testing.T) {
	f := start(t, Config{})
	one, all, writer := f.dial(), f.dial(), f.dial()
	one.runs(`
		SUBSCRIBE news => -ERR nothing is ever sent to 'news'...
		SUBSCRIBE __keyspace@0__:nope:a => -ERR no table "nope"...
		SUBSCRIBE __keyspace@0__:t:a => *["subscribe" "__keyspace@0__:t:a" :1]
		GET t:a => -ERR Can't execute 'get'...
		PING => *["pong" ""]`)
	all.runs("HELLO 3 => %...\n PSUBSCRIBE __keyevent@*:* => >[\"psubscribe\" \"__keyevent@*:*\" :1]")
	hear := func(event, key string) {
		t.Helper()
		all.hears(fmt.Sprintf(`>["pmessage" "__keyevent@*:*" "__keyevent@0__:%s" %q]`, event, key))
		if key == "t:a" {
			one.hears(fmt.Sprintf(`*["message" "__keyspace@0__:t:a" %q]`, event))
		}
	}
	f.putElsewhere("a", "1")
	hear("set", "t:a")
	writer.runs("DEL t:a => :1")
	hear("del", "t:a")
	writer.runs("SET t:a 1 PX 50 => +OK")
	hear("set", "t:a")
	hear("expired", "t:a")
	writer.runs("SET later:b 1 => +OK")
	hear("set", "later:b")
	one.runs("UNSUBSCRIBE => *[\"unsubscribe\" \"__keyspace@0__:t:a\" :0]\n GET t:a => $nil")
	f.endFeed("t")
	all.isCutOff()
}

func TestTracking(t *testing.T) {
	f := start(t, Config{}, func(f *fixture) { f.server.limits.tracked.count = 3 })
	u := f.dial()
	u.runs("CLIENT TRACKING ON => -ERR on RESP2...\n HELLO 3 => %...\n CLIENT TRACKING ON => +OK\n GET t:a => _nil")
	f.putElsewhere("unread", "1")
	f.putElsewhere("a", "1")
	u.runs(`
		=> >["invalidate" *["t:a"]]
		GET t:a => "1"
		SET t:a 2 => +OK
		=> >["invalidate" *["t:a"]]
		MGET t:1 t:2 t:3 t:4 => *[_nil _nil _nil _nil]
		=> >["invalidate" _nil]`)
	f.endFeed("t")
	u.runs(`
		=> >["invalidate" _nil]
		CLIENT TRACKING OFF => +OK
		CLIENT TRACKING ON OPTIN => +OK
		GET t:x => _nil
		CLIENT CACHING YES => +OK
		GET t:y => _nil`)
	f.putElsewhere("x", "1")
	f.putElsewhere("y", "1")
	u.hears(`>["invalidate" *["t:y"]]`)
}

func TestTrackingOptOut(t *testing.T) {
	f := start(t, Config{})
	u := f.dial()
	u.runs(`
		HELLO 3 => %...
		CLIENT TRACKING ON OPTOUT => +OK
		CLIENT CACHING YES => -ERR CLIENT CACHING YES needs...
		CLIENT CACHING NO => +OK
		GET t:a => _nil
		GET t:b => _nil
		CLIENT CACHING NO => +OK
		MULTI => +OK
		GET t:c => +QUEUED
		GET t:d => +QUEUED
		EXEC => *[_nil _nil]
		GET t:e => _nil
		CLIENT CACHING NO => +OK
		GET => -ERR wrong number...
		GET t:f => _nil
		GET t:g => _nil`)
	for _, key := range strings.Fields("a b c d e f g") {
		f.putElsewhere(key, "1")
	}
	for _, key := range strings.Fields("b e f g") {
		u.hears(`>["invalidate" *["t:` + key + `"]]`)
	}
}

// Nothing sweeps here, so no change tells of the deadline.
func TestTrackedKeyIsInvalidatedAtItsDeadline(t *testing.T) {
	f := startWith(t, catalog.Options{}, Config{})
	f.dial().runs("PING => +PONG")
	writer, err := f.tables.Writer(t.Context(), "t")
	check(t, err)
	reader, err := f.tables.Reader(t.Context(), "t")
	check(t, err)
	for i, c := range []struct{ mode, read string }{{"", "GET K"}, {"", "MGET K t:other"}, {"BCAST", "GET K"}} {
		// A row that is overdue before it is read shows nothing, so the next one lives longer.
		for life, seen := 100*time.Millisecond, false; !seen; life *= 2 {
			key, deadline := fmt.Sprint(i, "-", life), time.Now().Add(life).Truncate(time.Millisecond)
			position, err := writer.Patch(t.Context(), table.Patch[[]byte]{Set: map[string][]byte{key: []byte("live")}}, nil, catalog.Metadata{Deadline: deadline})
			check(t, err)
			check(t, reader.WaitFor(t.Context(), position))
			f.restartFeed("t") // which has then no change of the key to pass on
			u := f.dial()
			u.runs("HELLO 3 => %...\n CLIENT TRACKING ON " + c.mode + " => +OK")
			got, err := u.Do(strings.Fields(strings.Replace(c.read, "K", "t:"+key, 1))...)
			check(t, err)
			if seen = strings.Contains(got.String(), "live"); seen {
				u.hears(`>["invalidate" *["t:` + key + `"]]`)
				if early := time.Until(deadline); early > time.Millisecond {
					t.Errorf("%v: the invalidation came %v early", c, early)
				}
			}
			u.runs("CLIENT TRACKING OFF => +OK")
		}
	}
}

func TestTrackingKnowsEverySpellingOfAKey(t *testing.T) {
	view, err := shape.Flags{Format: shape.Format{KeyFormat: "double"}}.View(table.Options{})
	check(t, err)
	f := startWith(t, catalog.Options{Views: view}, Config{})
	u, all := f.dial(), f.dial()
	u.runs(`
		SUBSCRIBE __keyspace@0__:t:1.50 => -ERR the changes of that key are sent to '__keyspace@0__:t:1.5'...
		HELLO 3 => %...
		CLIENT TRACKING ON => +OK
		GET t:1.50 => _nil`)
	all.runs("HELLO 3 => %...\n CLIENT TRACKING ON BCAST => +OK\n GET t:15e-1 => _nil")
	f.putElsewhere("1.5", "x")
	u.hears(`>["invalidate" *["t:1.50"]]`)
	all.hears(`>["invalidate" *["t:15e-1"]]`)
	all.hears(`>["invalidate" *["t:1.5"]]`)
}

func TestBroadcastIsRedirected(t *testing.T) {
	f := start(t, Config{})
	listener, u := f.dial(), f.dial()
	id, err := listener.Do("CLIENT", "ID")
	check(t, err)
	listener.runs("SUBSCRIBE __redis__:invalidate => *...")
	u.runs("CLIENT TRACKING ON BCAST PREFIX t:a REDIRECT " + id.Text + " => +OK")
	f.putElsewhere("b", "1")
	f.putElsewhere("ab", "1")
	listener.hears(`*["message" "__redis__:invalidate" *["t:ab"]]`)
	check(t, listener.Close())
	u.isCutOff()
}

// A cache that keeps each reply until its invalidation would stay behind for good if one
// came early or never.
func TestCacheFollowsABusyKey(t *testing.T) {
	f := start(t, Config{})
	u := f.dial()
	u.runs("HELLO 3 => %...\n CLIENT TRACKING ON => +OK")
	done := make(chan struct{})
	defer func() { <-done }()
	go func() {
		defer close(done)
		for i := range 200 {
			f.putElsewhere("k", fmt.Sprint(i+1))
		}
	}()
	for {
		got, err := u.Do("GET", "t:k")
		if check(t, err); got.Kind == '>' {
			t.Fatal("an invalidation came before its reply")
		} else if got.Text == "200" {
			return
		}
		u.hears(`>["invalidate" *["t:k"]]`)
	}
}

func TestSlowSubscriberIsCutOff(t *testing.T) {
	f := start(t, Config{}, func(f *fixture) { f.server.limits.unsent, f.server.limits.pushes = 1<<10, 4<<20 })
	slow, quick, writer := f.dial(), f.dial(), f.dial()
	slow.runs("PSUBSCRIBE * => *...")
	quick.runs("SUBSCRIBE __keyevent@0__:set => *...")
	const writes = 300
	for i := range writes {
		got, err := writer.Do("SET", fmt.Sprint("t:", i, strings.Repeat("k", 50_000)), "v")
		if err != nil || got.Text != "OK" {
			t.Fatal(got, err)
		}
		quick.hears(`*["message"...`)
	}
	for range 2 * writes {
		if _, err := slow.Receive(); err != nil {
			slow.isCutOff()
			return
		}
	}
	t.Error("all was kept for the slow subscriber")
}
