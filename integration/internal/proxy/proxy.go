// Package proxy is a loopback TCP proxy that breaks its connections on demand, or
// edits Kafka's answers.
package proxy

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy passes bytes between its clients and one target. While the target is
// down, it hangs up on each client. Its methods are safe for concurrent use,
// and no fault waits for its effect.
type Proxy struct {
	listener net.Listener
	target   string
	life     context.Context
	end      context.CancelFunc
	tasks    sync.WaitGroup

	mu         sync.Mutex
	links      map[*link]struct{}
	stallUntil time.Time
	counts     Counts
}

// Counts say how much a proxy's faults have really hit.
type Counts struct {
	Cut     int // connections
	Stalled int // requests and answers that were held up
	Halved  int // answers
}

// link is one client's connection, and its counterpart to the target.
type link struct {
	cut   context.CancelFunc
	halve atomic.Bool
}

// Start returns a proxy to target, a host:port, on a free loopback port.
func Start(target string) (*Proxy, error) { return StartAt("127.0.0.1:0", target) }

// StartAt is [Start] on a given host:port, such as one that a broker advertises.
func StartAt(listen, target string) (*Proxy, error) { return start(listen, target, (*Proxy).pumpBoth) }

// relay starts the tasks that pass a link's traffic on, and cut it when they end.
type relay func(p *Proxy, ctx context.Context, client, server net.Conn, l *link)

func start(listen, target string, relay relay) (*Proxy, error) {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, links: map[*link]struct{}{}}
	p.life, p.end = context.WithCancel(context.Background())
	p.tasks.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.tasks.Go(func() { p.serve(client, relay) })
		}
	})
	return p, nil
}

// Addr returns the host:port that clients connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut drops every open connection. New ones work.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.cut()
	}
	p.counts.Cut += len(p.links)
	clear(p.links)
}

// Stall holds up all bytes for the next d, on new connections too, and returns
// at once. They are then delivered, so a request can reach the target after its
// client has given it up.
func (p *Proxy) Stall(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stallUntil = time.Now().Add(d)
}

// HalfAnswer makes every open connection end halfway through the next bytes
// that the target sends. New ones work.
func (p *Proxy) HalfAnswer() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.halve.Store(true)
	}
}

// Counts returns what the faults have hit so far.
func (p *Proxy) Counts() Counts {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts
}

// Close drops every connection, and waits until the proxy has stopped. It may
// be called more than once.
func (p *Proxy) Close() {
	p.end()
	_ = p.listener.Close()
	p.tasks.Wait()
}

func (p *Proxy) serve(client net.Conn, relay relay) {
	defer client.Close()
	ctx, cut := context.WithCancel(p.life)
	defer cut()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()

	l := &link{cut: cut}
	p.locked(func() { p.links[l] = struct{}{} })
	defer p.locked(func() { delete(p.links, l) })
	relay(p, ctx, client, server, l)
	<-ctx.Done()
}

func (p *Proxy) pumpBoth(ctx context.Context, client, server net.Conn, l *link) {
	p.tasks.Go(func() { p.pump(ctx, server, client, new(atomic.Bool)); l.cut() })
	p.tasks.Go(func() { p.pump(ctx, client, server, &l.halve); l.cut() })
}

// pump copies one direction of a link until the link must end.
func (p *Proxy) pump(ctx context.Context, to, from net.Conn, halve *atomic.Bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !p.awaitFlow(ctx) {
			return
		}
		if halve.Load() {
			p.locked(func() { p.counts.Halved++ })
			_, _ = to.Write(buffer[:n/2]) // the link ends either way
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// awaitFlow waits out a stall, and reports whether the link is still up.
func (p *Proxy) awaitFlow(ctx context.Context) bool {
	var left time.Duration
	p.locked(func() {
		if left = time.Until(p.stallUntil); left > 0 {
			p.counts.Stalled++
		}
	})
	if left > 0 {
		select {
		case <-time.After(left):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func (p *Proxy) locked(fn func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fn()
}
