package redis

import (
	"math/rand/v2"
	"sync"
)

const errCursor replyError = "ERR invalid cursor; it is too old or from another daemon, so scan again from 0"

// place is where a scan goes on: at a key of a table.
type place struct{ prefix, key string }

// cursors gives places the numbers that clients insist on, and forgets the oldest. They are
// random, so that one from another process is an error and skips no keys.
type cursors struct {
	mu     sync.Mutex
	places map[uint64]place
	order  []uint64
	bytes  int
}

func (p place) size() int { return len(p.prefix) + len(p.key) + 128 }

func (c *cursors) add(p place) uint64 {
	const maxBytes = 16 << 20
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.places == nil {
		c.places = map[uint64]place{}
	}
	for c.bytes += p.size(); c.bytes > maxBytes && len(c.order) > 0; c.order = c.order[1:] {
		c.bytes -= c.places[c.order[0]].size()
		delete(c.places, c.order[0])
	}
	for {
		id := 1 + rand.Uint64N(1<<53-1) // some clients hold it in a float
		if _, taken := c.places[id]; !taken {
			c.places[id], c.order = p, append(c.order, id)
			return id
		}
	}
}

func (c *cursors) find(id uint64) (place, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, ok := c.places[id]
	return p, ok || id == 0
}
