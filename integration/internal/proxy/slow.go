package proxy

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/logio/backoff"
)

// Network is a path to a target that all of a proxy's connections share.
type Network struct {
	RoundTrip time.Duration
	// BytesPerSecond bounds each direction.
	BytesPerSecond int
}

const (
	pieceBytes = 128 << 10
	// windowPieces may be on their way in one direction of a connection.
	windowPieces = 16
)

// direction is one way through a [Network].
type direction struct {
	Network
	mu   sync.Mutex
	free time.Time // when it has sent all that it was given
}

// arrival returns when some bytes that are sent now come out at the other end.
func (d *direction) arrival(bytes int) time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	if now := time.Now(); d.free.Before(now) {
		d.free = now
	}
	d.free = d.free.Add(time.Duration(bytes) * time.Second / time.Duration(d.BytesPerSecond))
	return d.free.Add(d.RoundTrip / 2)
}

// StartSlow returns a proxy that delays its traffic as a network would. Its faults do not apply.
func StartSlow(target string, network Network) (*Proxy, error) {
	up, down := &direction{Network: network}, &direction{Network: network}
	return start("127.0.0.1:0", target, func(p *Proxy, ctx context.Context, client, server net.Conn, l *link) {
		p.carry(ctx, server, client, up, l)
		p.carry(ctx, client, server, down, l)
	})
}

func (p *Proxy) carry(ctx context.Context, to, from net.Conn, d *direction, l *link) {
	type piece struct {
		data []byte
		due  time.Time
	}
	sent := make(chan piece, windowPieces-2) // the reader and the writer each hold one more
	p.tasks.Go(func() {
		defer close(sent)
		var buffers [windowPieces][]byte
		for i := 0; ; i = (i + 1) % windowPieces {
			if buffers[i] == nil {
				buffers[i] = make([]byte, pieceBytes)
			}
			n, err := from.Read(buffers[i])
			if err != nil {
				return
			}
			select {
			case sent <- piece{buffers[i][:n], d.arrival(n)}:
			case <-ctx.Done():
				return
			}
		}
	})
	p.tasks.Go(func() {
		defer l.cut()
		for piece := range sent {
			if backoff.Sleep(ctx, time.Until(piece.due)) != nil {
				return
			}
			if _, err := to.Write(piece.data); err != nil {
				return
			}
		}
	})
}
