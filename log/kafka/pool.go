package kafka

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const maxIdlePerBroker = 32

// pool lends connections by address. A borrowed connection is closed when its
// borrower's context ends, and an idle one by close.
type pool struct {
	cfg      Config
	watchers sync.WaitGroup

	mu      sync.Mutex
	idle    map[string][]*conn
	known   []string // the brokers that the cluster last named
	reached string   // the last that answered askAny
	closed  bool
}

func newPool(cfg Config) *pool { return &pool{cfg: cfg, idle: map[string][]*conn{}} }

// do carries out x with the broker at address.
func (p *pool) do(ctx context.Context, address string, x *exchange) error {
	c, err := p.get(ctx, address)
	if err != nil {
		return err
	}
	defer p.put(c)
	return c.do(ctx, x)
}

// ask is do for a request that needs nothing special.
func (p *pool) ask(ctx context.Context, address string, req kmsg.Request, res kmsg.Response) error {
	return p.do(ctx, address, &exchange{request: req, response: res})
}

// askAny puts a request that is safe to repeat to one broker after another,
// until one answers.
func (p *pool) askAny(ctx context.Context, req kmsg.Request, res kmsg.Response) error {
	p.mu.Lock()
	addresses := slices.Concat([]string{p.reached}, p.known, p.cfg.Brokers)
	p.mu.Unlock()
	var failures []string
	var cure string
	for i, address := range addresses {
		if address == "" || slices.Contains(addresses[:i], address) {
			continue
		}
		err := p.ask(ctx, address, req, res)
		if err == nil {
			p.mu.Lock()
			p.reached = address
			p.mu.Unlock()
		}
		t := asTransient(err)
		if t == nil {
			return err
		}
		failures, cure = append(failures, err.Error()), cmp.Or(cure, t.cure)
	}
	return &transientError{cause: errors.New(strings.Join(failures[:min(len(failures), 3)], ", and ")), unreachable: true, cure: cure}
}

func (p *pool) everReached() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reached != ""
}

func (p *pool) setKnown(addresses []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.known = addresses
}

func (p *pool) get(ctx context.Context, address string) (*conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for {
		c := p.takeIdle(address)
		if c == nil {
			return p.dial(ctx, address)
		}
		if c.wire.SetReadDeadline(time.Unix(1, 0)) == nil && errors.Is(<-c.watched, os.ErrDeadlineExceeded) {
			return c, nil
		}
		c.close()
	}
}

// takeIdle passes over a muted connection, whose silence would pass for an outage.
func (p *pool) takeIdle(address string) *conn {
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

// put takes a connection back, and watches for the broker to hang up. A write
// into a connection that is already dead would have an unknown outcome for no
// reason.
func (p *pool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.broken || p.closed || len(p.idle[c.address]) >= maxIdlePerBroker || c.wire.SetDeadline(time.Time{}) != nil {
		c.close()
		return
	}
	p.idle[c.address] = append(p.idle[c.address], c)
	p.watchers.Go(func() {
		_, err := c.wire.Peek(1)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			c.close()
		}
		c.watched <- err
	})
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	for _, idle := range p.idle {
		for _, c := range idle {
			c.close()
		}
	}
	clear(p.idle)
	p.mu.Unlock()
	p.watchers.Wait()
}
