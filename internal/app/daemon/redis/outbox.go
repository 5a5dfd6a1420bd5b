package redis

import (
	"net"
	"sync"
	"time"
)

// outbox is a socket whose writes wait only when much is unsent. Some clients send a whole
// pipeline before they read, so a server that waited for them to read would wait for ever.
type outbox struct {
	net.Conn
	writeNow func([]byte) int // writes what the socket takes without waiting
	patience time.Duration    // with a client that takes nothing
	account  *account
	cut      func() // closes the socket without waiting for its reader

	mu      sync.Mutex
	changed sync.Cond
	limit   int
	queue   []byte
	unsent  int // in the queue and with the sender, which runs while there is any
	waiting int // bytes of a Write that waits for room
	counted int
	err     error
}

func newOutbox(socket net.Conn, limit int, patience time.Duration, a *account, cut func()) *outbox {
	o := &outbox{Conn: socket, writeNow: immediateWriter(socket), limit: limit, patience: patience, account: a, cut: cut}
	o.changed.L = &o.mu
	return o
}

func (o *outbox) setLimit(limit int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.limit = limit
}

func (o *outbox) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer o.count()
	for o.waiting = len(data); o.unsent > o.limit; {
		o.count()
		o.changed.Wait()
	}
	o.waiting = 0
	if o.err != nil {
		return 0, o.err
	}
	rest := data
	if o.unsent == 0 {
		if rest = data[o.writeNow(data):]; len(rest) > 0 {
			go o.send() // drain waits for it
		}
	}
	o.queue, o.unsent = append(o.queue, rest...), o.unsent+len(rest)
	return len(data), nil
}

func (o *outbox) count() { o.account.set(&o.counted, o.unsent+o.waiting) }

func (o *outbox) send() {
	const piece = 256 << 10
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.unsent > 0 {
		data := o.queue[:min(piece, len(o.queue))]
		o.queue = o.queue[len(data):]
		o.mu.Unlock()
		_ = o.SetWriteDeadline(time.Now().Add(o.patience)) // the write tells of a closed socket
		_, err := o.Conn.Write(data)
		_ = o.SetWriteDeadline(time.Time{})
		o.mu.Lock()
		if o.unsent -= len(data); err != nil {
			o.err, o.unsent = err, 0
			o.cut()
		}
		o.count()
		o.changed.Broadcast()
	}
	o.queue = nil
}

// drain waits until all is sent, or cannot be.
func (o *outbox) drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.unsent > 0 {
		o.changed.Wait()
	}
}
