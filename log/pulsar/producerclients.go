package pulsar

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

// producerClients has the one client that makes a cluster's new producers.
//
// When a request for a producer times out, the client follows it with a request to close that
// producer. A broker that gets both at once takes the second first, and then keeps a producer
// that nobody can close, and that may hold its partition exclusively. Only the end of the
// connection removes it, and a client ends its connections only when it is closed. So such a
// client is replaced, and closed once its other producers have finished their appends.
type producerClients struct {
	newClient func() (pulsar.Client, error)
	patience  time.Duration // for a client to close

	mu      sync.Mutex
	current *producerClient // nil until the next is needed
}

// producerClient closes when the last of its users releases it. Being current is one use.
type producerClient struct {
	pulsar.Client
	patience time.Duration
	users    atomic.Int64
	replaced atomic.Bool // its producers must start no more appends
}

// newProducerClients makes the first client at once, to find settings that it refuses.
func newProducerClients(patience time.Duration, newClient func() (pulsar.Client, error)) (*producerClients, error) {
	s := &producerClients{newClient: newClient, patience: patience}
	first, err := s.acquire()
	if err != nil {
		return nil, err
	}
	first.release()
	return s, nil
}

// acquire returns the current client, which the caller must release.
func (s *producerClients) acquire() (*producerClient, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		client, err := s.newClient()
		if err != nil {
			return nil, err
		}
		s.current = &producerClient{Client: client, patience: s.patience}
		s.current.users.Add(1)
	}
	s.current.users.Add(1)
	return s.current, nil
}

// replace has acquire return another client than c from now on.
func (s *producerClients) replace(c *producerClient) {
	if c.replaced.Swap(true) {
		return
	}
	s.mu.Lock()
	s.current = nil
	s.mu.Unlock()
	c.release()
}

// close must follow every other call.
func (s *producerClients) close() {
	if s.current != nil {
		s.replace(s.current)
	}
}

func (c *producerClient) release() {
	if c.users.Add(-1) == 0 {
		callWithTimeout(c.patience, c.Close)
	}
}
