package redis

import (
	"context"
	"slices"
	"strings"
)

const (
	keyspace      = "__keyspace@0__:"
	keyevent      = "__keyevent@0__:"
	invalidations = "__redis__:invalidate"
)

type interestKind int

const (
	toChannel interestKind = iota
	toPattern
	toPrefix // of CLIENT TRACKING BCAST
)

// interest is a set of changes that a connection wants.
type interest struct {
	kind interestKind
	text string
}

// noTable is the prefix of an interest that no feed serves.
const noTable = ":"

// prefix returns that of the one table that the interest is about, or "" if it may be about any.
func (i interest) prefix() (string, error) {
	start := i.text
	if i.kind == toPattern {
		start = literalPrefix(i.text)
	}
	key, isKey := strings.CutPrefix(start, keyspace)
	prefix, _, named := strings.Cut(key, ":")
	switch {
	case (isKey || i.kind == toPrefix) && named && prefix != "":
		return prefix, nil
	case i.kind == toChannel && i.text == invalidations:
		return noTable, nil
	case i.kind == toChannel && isKey:
		return "", errorf("ERR the channel '%.80s' names no table; %s", i.text, keyForm)
	case i.kind == toChannel && slices.Contains([]string{keyevent + "set", keyevent + "del", keyevent + "expired"}, i.text),
		i.kind == toPattern && (isKey || strings.HasPrefix(start, keyevent) || strings.HasPrefix(keyspace, start) || strings.HasPrefix(keyevent, start)),
		i.kind == toPrefix:
		return "", nil
	}
	return "", errorf("ERR nothing is ever sent to '%.80s'; tabled's channels are %sTABLE:KEY, and %s with set, del or expired", i.text, keyspace, keyevent)
}

func (h *hub) groupOf(i interest) map[interest]*audience {
	if i.kind == toChannel {
		return h.channels
	}
	return h.filters
}

// add starts the feeds of some interests, and then adds a connection to all or none of them.
func (h *hub) add(ctx context.Context, c *conn, interests []interest) error {
	var feeds []*feed
	prefixes := make([]string, len(interests))
	for n, i := range interests {
		var err error
		if prefixes[n], err = i.prefix(); err != nil {
			return err
		}
		needed := []string{prefixes[n]}
		if prefixes[n] == noTable {
			continue
		} else if prefixes[n] == "" {
			if needed, err = h.tables.prefixes(ctx); err != nil {
				return err
			}
		}
		for _, prefix := range needed {
			f, err := h.feed(ctx, prefix)
			if err != nil {
				return err
			}
			if key, ok := strings.CutPrefix(i.text, keyspace); ok && i.kind == toChannel && f.spell(key) != key {
				return errorf("ERR the changes of that key are sent to '%s%.200s'; subscribe to that", keyspace, f.spell(key))
			}
			feeds = append(feeds, f)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if slices.ContainsFunc(feeds, func(f *feed) bool { return f.err != nil }) {
		return errFeedEnded
	}
	for n, i := range interests {
		group := h.groupOf(i)
		if group[i] == nil {
			group[i] = &audience{prefix: prefixes[n], conns: map[*conn]struct{}{}}
		}
		group[i].conns[c] = struct{}{}
	}
	return nil
}

func (h *hub) remove(c *conn, i interest) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if a := h.groupOf(i)[i]; a != nil {
		if delete(a.conns, c); len(a.conns) == 0 {
			delete(h.groupOf(i), i)
		}
	}
}

// onlyListens reports whether a reply could be taken for a message.
func (c *conn) onlyListens() bool { return len(c.subscriptions) > 0 && !c.out.resp3 }

func interestsOf(kind interestKind, texts [][]byte, held int) ([]interest, error) {
	if held+len(texts) > maxSubscriptions {
		return nil, errorf("ERR a connection is limited to %d subscriptions or prefixes", maxSubscriptions)
	}
	interests := make([]interest, len(texts))
	for n, text := range texts {
		if err := checkPatternSize(text); err != nil {
			return nil, err
		}
		interests[n] = interest{kind, string(text)}
	}
	return interests, nil
}

func subscribe(kind interestKind, name string) handler {
	return func(c *conn, args [][]byte) error {
		interests, err := interestsOf(kind, args, len(c.subscriptions))
		if err != nil {
			return err
		}
		ctx, cancel := c.patiently()
		defer cancel()
		if err := c.server.hub.add(ctx, c, interests); err != nil {
			return err
		}
		if c.subscriptions == nil {
			c.subscriptions = map[interest]struct{}{}
		}
		for _, i := range interests {
			c.subscriptions[i] = struct{}{}
			c.confirm(name, i)
		}
		return nil
	}
}

func (c *conn) confirm(name string, i interest) {
	c.out.push(3)
	c.out.text(name, i.text)
	c.out.count(len(c.subscriptions))
}

func unsubscribe(kind interestKind, name string) handler {
	return func(c *conn, args [][]byte) error {
		interests, err := interestsOf(kind, args, 0)
		if err != nil {
			return err
		}
		for i := range c.subscriptions {
			if len(args) == 0 && i.kind == kind {
				interests = append(interests, i)
			}
		}
		for _, i := range interests {
			c.server.hub.remove(c, i)
		}
		c.takePushes() // no message may follow the last confirmation
		c.beginReply()
		for _, i := range interests {
			delete(c.subscriptions, i)
			c.confirm(name, i)
		}
		if len(interests) == 0 {
			c.out.push(3)
			c.out.text(name)
			c.out.null()
			c.out.count(len(c.subscriptions))
		}
		return nil
	}
}
