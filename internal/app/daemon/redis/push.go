package redis

import (
	"sync"
	"sync/atomic"
)

// pushQueue holds the messages that other goroutines have for a connection.
type pushQueue struct {
	waiting atomic.Bool
	sender  sync.WaitGroup

	mu      sync.Mutex
	out     encoder
	counted int
	sending bool
	closed  bool
}

// push queues a message, and never waits. It cuts off a client that is too far behind.
func (c *conn) push(write func(*encoder)) {
	q := &c.pushes
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return
	}
	if len(q.out.buf) > c.server.limits.pushes {
		q.closed = true
		c.cut()
		return
	}
	write(&q.out)
	c.account.set(&q.counted, len(q.out.buf))
	if q.waiting.Store(true); !q.sending {
		q.sending = true
		q.sender.Go(c.sendPushes)
	}
}

func (c *conn) sendPushes() {
	for q, more := &c.pushes, true; more; {
		c.turn.Lock()
		c.flush()
		c.turn.Unlock()
		q.mu.Lock()
		more = q.waiting.Load()
		q.sending = more
		q.mu.Unlock()
	}
}

// takePushes puts the queued messages behind the replies so far.
func (c *conn) takePushes() {
	if q := &c.pushes; q.waiting.Load() {
		q.mu.Lock()
		defer q.mu.Unlock()
		c.out.buf, q.out.buf = append(c.out.buf, q.out.buf...), nil
		c.account.set(&q.counted, 0)
		q.waiting.Store(false)
	}
}

func (c *conn) closePushes() {
	c.pushes.mu.Lock()
	defer c.pushes.mu.Unlock()
	c.pushes.closed = true
}

func (c *conn) setProtocol(resp3 bool) {
	c.takePushes()
	c.pushes.mu.Lock()
	defer c.pushes.mu.Unlock()
	c.out.resp3, c.pushes.out.resp3 = resp3, resp3
}

func (c *conn) pushesClosed() bool {
	c.pushes.mu.Lock()
	defer c.pushes.mu.Unlock()
	return c.pushes.closed
}
