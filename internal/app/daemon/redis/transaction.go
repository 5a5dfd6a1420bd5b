package redis

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// transaction is what MULTI and WATCH have gathered.
type transaction struct {
	open    bool
	spoiled bool // a command was refused, so EXEC will be
	calls   []call
	watched map[string]table.Condition

	queuedBytes, watchedBytes int
}

func multi(c *conn, _ [][]byte) error {
	if c.multi.open {
		return replyError("ERR MULTI calls can not be nested")
	}
	c.multi.open = true
	c.out.ok()
	return nil
}

func (c *conn) queue(k call) error {
	const sliceBytes = 24
	m, limit := &c.multi, c.server.limits.queued
	if k.keys == noKeys && !k.has(queueable) {
		return errorf("ERR '%s' cannot be part of a transaction; send it outside MULTI", k.name)
	}
	size := m.queuedBytes
	for _, arg := range k.args {
		size += len(arg) + sliceBytes
	}
	if len(m.calls) == limit.count || size > limit.bytes {
		return errorf("ERR a transaction is limited to %d commands and %d bytes", limit.count, limit.bytes)
	}
	args := make([][]byte, len(k.args))
	for i, arg := range k.args {
		args[i] = bytes.Clone(arg)
	}
	m.calls, m.queuedBytes = append(m.calls, call{k.command, args}), size
	c.out.status("QUEUED")
	return nil
}

func discard(c *conn, _ [][]byte) error {
	if !c.multi.open {
		return replyError("ERR DISCARD without MULTI")
	}
	c.multi = transaction{}
	c.out.ok()
	return nil
}

func watch(c *conn, keys [][]byte) error {
	m, limit := &c.multi, c.server.limits.queued
	if m.open {
		return replyError("ERR WATCH inside MULTI is not allowed")
	}
	size := m.watchedBytes
	for _, key := range keys {
		size += len(key)
	}
	if len(m.watched)+len(keys) > limit.count || size > limit.bytes {
		return errorf("ERR a connection may watch %d keys of %d bytes in all", limit.count, limit.bytes)
	}
	rows, err := c.getMany(keys)
	if err != nil {
		return err
	}
	if m.watchedBytes = size; m.watched == nil {
		m.watched = map[string]table.Condition{}
	}
	for i, key := range keys {
		if _, earlier := m.watched[string(key)]; !earlier {
			m.watched[string(key)] = rows[i].condition()
		}
	}
	c.out.ok()
	return nil
}

func unwatch(c *conn, _ [][]byte) error {
	c.multi.watched, c.multi.watchedBytes = nil, 0
	c.out.ok()
	return nil
}

func exec(c *conn, _ [][]byte) (err error) {
	m := c.multi
	if !m.open {
		return replyError("ERR EXEC without MULTI")
	}
	if c.multi = (transaction{}); m.spoiled {
		return replyError("EXECABORT Transaction discarded because of previous errors.")
	}
	for _, k := range m.calls {
		if c.tracksReads && !k.has(writes) {
			if err := c.track(k); err != nil {
				return err
			}
		}
	}
	start := len(c.out.buf)
	if c.out.array(len(m.calls)); slices.ContainsFunc(m.calls, func(k call) bool { return k.has(writes) }) {
		err = c.commit(write{calls: m.calls, watched: m.watched, atomic: true})
	} else {
		err = c.readTogether(m)
	}
	switch {
	case errors.Is(err, errWatchedKeyChanged):
		c.out.buf = c.out.buf[:start]
		c.out.nullArray()
		return nil
	case errors.Is(err, log.ErrRefused):
		return fmt.Errorf("%w; if the commands need not be atomic, send them without MULTI, as with redis-py's pipeline(transaction=False)", err)
	}
	return err
}

// readTogether runs a transaction that has no writes.
func (c *conn) readTogether(m transaction) error {
	var keys [][]byte
	for _, k := range m.calls {
		keys = slices.AppendSeq(keys, k.eachKey())
	}
	for key := range m.watched {
		keys = append(keys, []byte(key))
	}
	rows, err := c.getMany(keys)
	if err != nil {
		return err
	}
	c.snapshot = make(map[string]row, len(keys))
	defer func() { c.snapshot = nil }()
	for i, key := range keys {
		c.snapshot[string(key)] = rows[i]
	}
	for key, seen := range m.watched {
		if c.snapshot[key].condition() != seen {
			return errWatchedKeyChanged
		}
	}
	return c.runEach(m.calls)
}
