package pulsar

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	clientlog "github.com/apache/pulsar-client-go/pulsar/log"
)

// readerSet is what the calls of End and Read on one Log share.
type readerSet struct {
	traffic atomic.Int64 // about the bytes that all subscriptions have received

	connecting sync.Mutex     // not mu, which the client's logger takes
	client     pulsar.Client  // nil until the first subscription
	unreleased sync.WaitGroup // counts the subscriptions that may still use it

	mu      sync.Mutex
	opening map[string]*subscription // by name
	wakes   map[chan struct{}]bool   // one for each partition being read
	probes  map[string][]idleProbe   // by topic
}

// readClient returns the client that subscriptions use. It is not the writers':
// a load would hold their receipts up on its connections.
func (l *Log) readClient() (pulsar.Client, error) {
	r := &l.readers
	r.connecting.Lock()
	defer r.connecting.Unlock()
	if r.client != nil {
		return r.client, nil
	}
	client, err := l.newClient(clientTap{clientlog.DefaultNopLogger(), r})
	if err != nil {
		return nil, err
	}
	r.client = client
	return client, nil
}

// close must follow every other call. It gives the subscriptions up to grace to
// end first, since a request that is under way makes a closed client connect
// again, and nothing would close that connection.
func (r *readerSet) close(grace, patience time.Duration) {
	if r.client != nil {
		within(grace, r.unreleased.Wait)
		within(patience, r.client.Close)
	}
}

// register makes a subscription known to the client's logger, until forget.
func (r *readerSet) register(s *subscription) (forget func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.opening == nil {
		r.opening = map[string]*subscription{}
	}
	r.opening[s.name] = s
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.opening, s.name)
	}
}

func (r *readerSet) subscription(name string) *subscription {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.opening[name]
}

// listen returns a channel that wakeAll signals, until forget.
func (r *readerSet) listen() (wake chan struct{}, forget func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.wakes == nil {
		r.wakes = map[chan struct{}]bool{}
	}
	wake = make(chan struct{}, 1)
	r.wakes[wake] = true
	return wake, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.wakes, wake)
	}
}

func (r *readerSet) wakeAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for wake := range r.wakes {
		signal(wake)
	}
}
