package redis

import (
	"bytes"
	"iter"
	"slices"
	"time"
)

const errNeedsRedirect replyError = "ERR on RESP2, tracking needs REDIRECT to a connection that subscribes to " + invalidations

// tracker is what one client may have cached. The hub's lock guards it, and the owner's pointer to it.
type tracker struct {
	hub           *hub
	owner, target *conn
	optIn, optOut bool
	prefixes      []interest // in broadcast mode

	keys           map[*trackedKey]struct{}
	bytes, counted int
}

// trackedKey is a key that some clients have read since it last changed.
type trackedKey struct {
	feed     *feed
	key      string
	spelled  string // as the table's changes have it
	trackers map[*tracker]struct{}
	// expiry invalidates it at its deadline, which may be long before any sweeper's delete.
	expiry   *time.Timer
	deadline int64
}

// wants reports whether a command's reads may be cached, given whether CLIENT CACHING came before it.
func (t *tracker) wants(caching bool) bool { return t.optIn == caching || !t.optIn && !t.optOut }

func clientTracking(c *conn, args [][]byte) error {
	h := c.server.hub
	if c.out.ok(); is(args[0], "OFF") && len(args) == 1 {
		h.stopTracking(c)
		return nil
	} else if !is(args[0], "ON") {
		return errSyntax
	}
	t, err := parseTracking(c, args[1:])
	if err != nil {
		return err
	}
	if old := c.tracker; old != nil {
		if old.target != t.target || old.optIn != t.optIn || old.optOut != t.optOut || !slices.Equal(old.prefixes, t.prefixes) {
			return replyError("ERR tracking is on with other options; turn it off first")
		}
		return nil
	}
	h.mu.Lock()
	c.tracker, h.trackers[t] = t, struct{}{}
	gone := t.target.pushesClosed()
	h.mu.Unlock()
	ctx, cancel := c.patiently()
	defer cancel()
	if err = errNoTarget; !gone {
		err = h.add(ctx, c, t.prefixes)
	}
	if err != nil {
		h.stopTracking(c)
	}
	return err
}

const errNoTarget replyError = "ERR no connection has the ID to redirect to"

func parseTracking(c *conn, args [][]byte) (_ *tracker, err error) {
	t := &tracker{hub: c.server.hub, owner: c, target: c, keys: map[*trackedKey]struct{}{}}
	var broadcast bool
	var prefixes [][]byte
	for ; len(args) > 0; args = args[1:] {
		switch word := args[0]; {
		case is(word, "BCAST"):
			broadcast = true
		case is(word, "OPTIN"):
			t.optIn = true
		case is(word, "OPTOUT"):
			t.optOut = true
		case is(word, "NOLOOP"): // the log does not tell whose write a change is
		case is(word, "PREFIX") && len(args) > 1:
			prefixes, args = append(prefixes, args[1]), args[1:]
		case is(word, "REDIRECT") && len(args) > 1:
			id, _ := parseInteger(args[1]) // no connection has the ID 0
			if t.target, args = c.server.connByID(id), args[1:]; t.target == nil {
				return nil, errNoTarget
			}
		default:
			return nil, errSyntax
		}
	}
	switch {
	case t.optIn && t.optOut || broadcast && (t.optIn || t.optOut) || !broadcast && prefixes != nil:
		return nil, replyError("ERR give one of BCAST, OPTIN and OPTOUT at most, and PREFIX only with BCAST")
	case t.target == c && !c.out.resp3:
		return nil, errNeedsRedirect
	case broadcast && prefixes == nil:
		prefixes = [][]byte{nil}
	}
	t.prefixes, err = interestsOf(toPrefix, prefixes, 0)
	return t, err
}

func clientCaching(c *conn, answer []byte) error {
	if t := c.tracker; t == nil || (!t.optIn || !is(answer, "YES")) && (!t.optOut || !is(answer, "NO")) {
		return replyError("ERR CLIENT CACHING YES needs tracking with OPTIN, and NO needs OPTOUT")
	}
	c.caching = true
	c.out.ok()
	return nil
}

func (h *hub) stopTracking(c *conn) {
	t := c.tracker
	if t == nil {
		return
	}
	for _, i := range t.prefixes {
		h.remove(c, i)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	t.forgetAll()
	delete(h.trackers, t)
	c.tracker = nil
}

// track notes a command's keys. It comes before they are read, so that no change falls between.
func (c *conn) track(k call) error {
	if k.keys == noKeys {
		return nil
	}
	ctx, cancel := c.patiently()
	defer cancel()
	h := c.server.hub
	for key := range k.eachKey() {
		prefix, _, err := splitKey(key)
		if err != nil {
			return err
		}
		broadcast := len(c.tracker.prefixes) > 0
		if broadcast && !slices.ContainsFunc(c.tracker.prefixes, func(i interest) bool { return bytes.HasPrefix(key, []byte(i.text)) }) {
			continue
		}
		f, err := h.feed(ctx, string(prefix))
		if err != nil {
			return err
		}
		if broadcast && f.spell(string(key)) == string(key) {
			continue // its changes are sent under this very name
		}
		h.mu.Lock()
		if err = f.err; err == nil {
			c.tracker.add(f, string(key))
		}
		if h.mu.Unlock(); err != nil {
			return err
		}
	}
	return nil
}

// trackDeadline has a row that was just read invalidated when it becomes overdue.
func (c *conn) trackDeadline(key []byte, r row) {
	if !c.tracksReads || r.deadline == 0 {
		return
	}
	h := c.server.hub
	prefix, _, _ := splitKey(key) // it has been read
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.feeds[string(prefix)]
	if f == nil {
		return // the feed's end has cleared the cache
	}
	k := c.tracker.add(f, string(key))
	if k.expiry != nil && k.deadline <= r.deadline {
		return
	} else if k.expiry != nil {
		k.expiry.Stop()
	}
	k.deadline, k.expiry = r.deadline, time.AfterFunc(time.Until(time.UnixMilli(r.deadline)), func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		k.invalidate()
	})
}

// wrote invalidates keys without waiting for the feed, so that a client's own
// invalidation comes with the reply to its write.
func (h *hub) wrote(prefix string, keys iter.Seq[string]) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f := h.feeds[prefix]; f != nil && len(f.tracked) > 0 {
		for key := range keys {
			f.invalidate(f.spell(prefix + ":" + key))
		}
	}
}

func (t *tracker) add(f *feed, key string) *trackedKey {
	if limit := t.owner.server.limits.tracked; len(t.keys) >= limit.count || t.bytes > limit.bytes {
		t.invalidateAll()
	}
	k := f.tracked[key]
	if k == nil {
		k = &trackedKey{feed: f, key: key, spelled: f.spell(key), trackers: map[*tracker]struct{}{}}
		if f.tracked[key] = k; k.spelled != key {
			if f.aliases[k.spelled] == nil {
				f.aliases[k.spelled] = map[*trackedKey]struct{}{}
			}
			f.aliases[k.spelled][k] = struct{}{}
		}
	}
	if _, known := t.keys[k]; !known {
		k.trackers[t], t.keys[k], t.bytes = struct{}{}, struct{}{}, t.bytes+len(key)
		t.count()
	}
	return k
}

// count leaves out the entry that all the trackers of a key share.
func (t *tracker) count() {
	const entryBytes = 32
	t.owner.account.set(&t.counted, t.bytes+entryBytes*len(t.keys))
}

func (t *tracker) forget(k *trackedKey) {
	delete(t.keys, k)
	t.bytes -= len(k.key)
	t.count()
	if delete(k.trackers, t); len(k.trackers) == 0 {
		if delete(k.feed.tracked, k.key); k.expiry != nil {
			k.expiry.Stop()
		}
		if delete(k.feed.aliases[k.spelled], k); len(k.feed.aliases[k.spelled]) == 0 {
			delete(k.feed.aliases, k.spelled)
		}
	}
}

func (t *tracker) forgetAll() {
	for k := range t.keys {
		t.forget(k)
	}
}

// invalidate does nothing for a nil key.
func (k *trackedKey) invalidate() {
	if k == nil {
		return
	}
	for t := range k.trackers {
		t.send(k.key)
		t.forget(k)
	}
}

func (t *tracker) invalidateAll() {
	t.send()
	t.forgetAll()
}

// send invalidates some keys, or with none the whole cache.
func (t *tracker) send(keys ...string) {
	var subscribed bool
	if a := t.hub.channels[interest{toChannel, invalidations}]; a != nil {
		_, subscribed = a.conns[t.target]
	}
	t.target.push(func(e *encoder) {
		switch {
		case e.resp3:
			e.push(2)
			e.text("invalidate")
		case subscribed:
			e.push(3)
			e.text("message", invalidations)
		default:
			return
		}
		if len(keys) == 0 {
			e.nullArray()
		} else {
			e.list(keys...)
		}
	})
}
