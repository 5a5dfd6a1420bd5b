package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// A broker's idle connections beyond keptIdle are closed after idleLife.
	keptIdle = 2
	maxIdle  = 32
	idleLife = 10 * time.Second

	// A broker is asked maxAsking questions at a time, so that a burst from many topics
	// does not take a connection for each. One that has queued for maxQueueing goes anyway.
	maxAsking   = 8
	maxQueueing = 50 * time.Millisecond
)

// Config says how to reach a cluster.
type Config struct {
	Brokers  []string
	TLS      *tls.Config // nil for plaintext
	SASL     *SASL       // nil for none
	ClientID string
	// Timeout is how long a broker may be silent when it owes an answer.
	Timeout time.Duration
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
}

// Pool lends connections by address. A borrowed connection is closed when its
// borrower's context ends, and an idle one by close.
type Pool struct {
	cfg      Config
	watchers sync.WaitGroup

	mu      sync.Mutex
	idle    map[string][]*Conn
	asking  map[string]chan struct{} // a semaphore for each address
	expiry  *time.Timer              // nil unless expire is due to run
	known   []string                 // the brokers that the cluster last named
	reached string                   // the last that answered askAny
	closed  bool
}

// NewPool does not connect.
func NewPool(cfg Config) *Pool {
	return &Pool{cfg: cfg, idle: map[string][]*Conn{}, asking: map[string]chan struct{}{}}
}

// Do carries out x with the broker at address.
func (p *Pool) Do(ctx context.Context, address string, x *Exchange) error {
	c, err := p.Get(ctx, address)
	if err != nil {
		return err
	}
	defer p.Put(c)
	return c.Do(ctx, x)
}

// Ask is Do for a request that the broker answers at once.
func (p *Pool) Ask(ctx context.Context, address string, req kmsg.Request, res kmsg.Response) error {
	p.mu.Lock()
	if p.asking[address] == nil {
		p.asking[address] = make(chan struct{}, maxAsking)
	}
	asking := p.asking[address]
	p.mu.Unlock()
	select {
	case asking <- struct{}{}:
		defer func() { <-asking }()
	case <-time.After(maxQueueing):
	case <-ctx.Done():
	}
	return p.Do(ctx, address, &Exchange{Request: req, Response: res})
}

// AskAny puts a request that is safe to repeat to one broker after another,
// until one answers.
func (p *Pool) AskAny(ctx context.Context, req kmsg.Request, res kmsg.Response) error {
	p.mu.Lock()
	addresses := slices.Concat([]string{p.reached}, p.known, p.cfg.Brokers)
	p.mu.Unlock()
	var failures []string
	var cure string
	for i, address := range addresses {
		if address == "" || slices.Contains(addresses[:i], address) {
			continue
		}
		err := p.Ask(ctx, address, req, res)
		if err == nil {
			p.mu.Lock()
			p.reached = address
			p.mu.Unlock()
		}
		t := AsTransient(err)
		if t == nil {
			return err
		}
		failures, cure = append(failures, err.Error()), cmp.Or(cure, t.Cure)
	}
	return &TransientError{Cause: errors.New(strings.Join(failures[:min(len(failures), 3)], ", and ")), Unreachable: true, Cure: cure}
}

func (p *Pool) everReached() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reached != ""
}

// SetKnown gives AskAny the brokers that the cluster has named.
func (p *Pool) SetKnown(addresses []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.known = addresses
}

// Get lends a connection until Put.
func (p *Pool) Get(ctx context.Context, address string) (*Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for {
		c := p.takeIdle(address)
		if c == nil {
			return p.dial(ctx, address)
		}
		if c.stream.SetReadDeadline(time.Unix(1, 0)) == nil && errors.Is(<-c.watched, os.ErrDeadlineExceeded) {
			return c, nil
		}
		c.close()
	}
}

// takeIdle passes over a muted connection, whose silence would pass for an outage.
func (p *Pool) takeIdle(address string) *Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle, now := p.idle[address], time.Now()
	for i, c := range slices.Backward(idle) {
		if !c.mutedUntil.After(now) {
			p.idle[address] = slices.Delete(idle, i, i+1)
			return c
		}
	}
	return nil
}

// Put takes a connection back, and watches for the broker to hang up. A write
// into a connection that is already dead would have an unknown outcome for no
// reason.
func (p *Pool) Put(c *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.broken || p.closed || len(p.idle[c.address]) >= maxIdle || c.stream.SetDeadline(time.Time{}) != nil {
		c.close()
		return
	}
	c.idleSince, p.idle[c.address] = time.Now(), append(p.idle[c.address], c)
	if len(p.idle[c.address]) > keptIdle && p.expiry == nil {
		p.expiry = time.AfterFunc(idleLife, p.expire)
	}
	p.watchers.Go(func() {
		_, err := c.stream.Peek(1)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			c.close()
		}
		c.watched <- err
	})
}

// expire closes the connections that a burst has left behind.
func (p *Pool) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expiry = nil
	for address, idle := range p.idle {
		for len(idle) > keptIdle && time.Since(idle[0].idleSince) >= idleLife {
			idle[0].close()
			idle = slices.Delete(idle, 0, 1)
		}
		if p.idle[address] = idle; len(idle) > keptIdle && p.expiry == nil {
			p.expiry = time.AfterFunc(idleLife/10, p.expire)
		}
	}
}

// Close closes the idle connections, and the others as they come back.
func (p *Pool) Close() {
	p.mu.Lock()
	if p.closed = true; p.expiry != nil {
		p.expiry.Stop()
	}
	for _, idle := range p.idle {
		for _, c := range idle {
			c.close()
		}
	}
	clear(p.idle)
	p.mu.Unlock()
	p.watchers.Wait()
}
