package redis

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

const (
	// tableRefresh is how often new tables are looked for, while someone listens to all.
	tableRefresh = time.Second
	// feedLinger is how long a feed outlasts its last use.
	feedLinger = time.Minute
)

var errFeedEnded = fmt.Errorf("%w: the table's changes cannot be followed just now; try again", log.ErrUnavailable)

// hub passes the tables' changes to the connections that want them.
type hub struct {
	life    context.Context
	tables  *tables
	running sync.WaitGroup

	mu    sync.Mutex // comes before a connection's queue of pushes, and is never held while waiting
	feeds map[string]*feed
	// channels are found by name, and each of filters is tried on every change.
	channels, filters map[interest]*audience
	trackers          map[*tracker]struct{}
}

// feed is the watch of a table under one prefix.
type feed struct {
	prefix  string
	listed  bool // those who listen to all tables hear this one
	stop    context.CancelFunc
	started chan struct{} // closed once no later change can be missed, or the feed has ended
	err     error         // why it has ended
	used    time.Time
	tracked map[string]*trackedKey
	// speller is nil unless keys have a format. aliases then has the tracked keys that were
	// read in another spelling, such as 42.0, under the one that changes have.
	speller catalog.Speller
	aliases map[string]map[*trackedKey]struct{}
}

// spell returns a whole key as the table's changes have it.
func (f *feed) spell(key string) string {
	if f.speller == nil {
		return key
	}
	return f.prefix + ":" + f.speller.Spell(key[len(f.prefix)+1:])
}

// invalidate tells those who have read a key, in whatever spelling.
func (f *feed) invalidate(spelled string) {
	f.tracked[spelled].invalidate()
	for k := range f.aliases[spelled] {
		k.invalidate()
	}
}

// audience is the connections that share an interest.
type audience struct {
	prefix string // of the one table that the interest names, or empty
	conns  map[*conn]struct{}
}

func (a *audience) hears(f *feed) bool { return a.prefix == f.prefix || a.prefix == "" && f.listed }

func startHub(life context.Context, t *tables) *hub {
	h := &hub{
		life: life, tables: t, feeds: map[string]*feed{},
		channels: map[interest]*audience{}, filters: map[interest]*audience{}, trackers: map[*tracker]struct{}{},
	}
	h.running.Go(func() {
		for ticks := time.Tick(tableRefresh); ; {
			select {
			case <-life.Done():
				return
			case <-ticks:
				h.refresh()
			}
		}
	})
	return h
}

func (h *hub) audiences(yield func(*audience) bool) {
	for _, group := range []map[interest]*audience{h.channels, h.filters} {
		for _, a := range group {
			if !yield(a) {
				return
			}
		}
	}
}

func (h *hub) isHeard(f *feed) bool {
	for a := range h.audiences {
		if a.hears(f) {
			return true
		}
	}
	return false
}

// refresh ends the feeds that no one needs, and starts those of new tables.
func (h *hub) refresh() {
	h.mu.Lock()
	for _, f := range h.feeds {
		if len(f.tracked) == 0 && time.Since(f.used) > feedLinger && !h.isHeard(f) {
			h.end(f, errFeedEnded)
		}
	}
	wantsAll := h.isHeard(&feed{listed: true})
	h.mu.Unlock()
	if !wantsAll {
		return
	}
	ctx, cancel := context.WithTimeout(h.life, defaultLimits.wait)
	defer cancel()
	// What fails is tried again, and its rows are announced then.
	prefixes, _ := h.tables.prefixes(ctx)
	for _, prefix := range prefixes {
		_, _ = h.feed(ctx, prefix)
	}
}

// feed returns a table's once it has started. It may have ended since.
func (h *hub) feed(ctx context.Context, prefix string) (*feed, error) {
	h.mu.Lock()
	f := h.feeds[prefix]
	h.mu.Unlock()
	if f == nil {
		t, err := h.tables.find(ctx, prefix)
		if err != nil {
			return nil, err
		}
		f = h.start(t)
	}
	select {
	case <-f.started:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	f.used = time.Now()
	return f, f.err
}

func (h *hub) start(t *servedTable) *feed {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f := h.feeds[t.prefix]; f != nil {
		return f
	}
	ctx, stop := context.WithCancel(h.life)
	f := &feed{prefix: t.prefix, listed: h.tables.isListed(t), stop: stop, started: make(chan struct{}), used: time.Now(), tracked: map[string]*trackedKey{}}
	f.speller, _ = t.reader.(catalog.Speller)
	f.aliases = map[string]map[*trackedKey]struct{}{}
	h.feeds[t.prefix] = f
	// A table that has listeners and no feed was made after they came, so its rows are news.
	opts := table.WatchOptions{ChangesOnly: !h.isHeard(f)}
	h.running.Go(func() {
		started, cause := sync.OnceFunc(func() { close(f.started) }), errFeedEnded
		defer started()
		for change, err := range t.reader.Watch(ctx, opts) {
			if err != nil && !errors.As(err, new(*table.KeyError)) {
				cause = err
				break
			}
			if change.Kind == table.CaughtUp {
				started()
			} else {
				h.publish(f, change)
			}
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.end(f, cause)
	})
	return f
}

// end lets no one miss a change unawares: it cuts off the feed's listeners, and clears the
// caches that hold its keys.
func (h *hub) end(f *feed, cause error) {
	if f.err != nil {
		return
	}
	f.err = cause
	f.stop()
	delete(h.feeds, f.prefix)
	for a := range h.audiences {
		if a.hears(f) {
			for c := range a.conns {
				c.cut()
			}
		}
	}
	for _, k := range f.tracked {
		for t := range k.trackers {
			t.invalidateAll()
		}
	}
}

func (h *hub) publish(f *feed, change table.Change[[]byte]) {
	key, event := f.prefix+":"+change.Key, "set"
	if change.Expired {
		event = "expired"
	} else if change.Kind == table.Delete {
		event = "del"
	}
	notices := [][2]string{{keyspace + key, event}, {keyevent + event, key}}
	h.mu.Lock()
	defer h.mu.Unlock()
	f.invalidate(key)
	for _, n := range notices {
		if a := h.channels[interest{toChannel, n[0]}]; a != nil && a.hears(f) {
			a.send("message", n[0], n[1])
		}
	}
	for i, a := range h.filters {
		switch {
		case !a.hears(f):
		case i.kind == toPattern:
			for _, n := range notices {
				if matches(i.text, n[0]) {
					a.send("pmessage", i.text, n[0], n[1])
				}
			}
		case strings.HasPrefix(key, i.text):
			for c := range a.conns {
				c.tracker.send(key)
			}
		}
	}
}

func (a *audience) send(message ...string) {
	for c := range a.conns {
		c.push(func(e *encoder) {
			e.push(len(message))
			e.text(message...)
		})
	}
}

// leave forgets a connection, and cuts off those whose invalidations went to it.
func (h *hub) leave(c *conn) {
	h.stopTracking(c)
	for i := range c.subscriptions {
		h.remove(c, i)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	c.closePushes()
	for t := range h.trackers {
		if t.target == c {
			t.owner.cut()
		}
	}
}
