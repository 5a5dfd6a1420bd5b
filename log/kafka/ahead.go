package kafka

import (
	"context"
	"time"
)

// headStart is a produce request that a broker has been sent, but for its last
// byte. The broker can read it while it stores the batch before, and cannot act
// on it.
//
// Whole requests could be sent ahead only by trusting the broker to refuse one
// whose predecessor failed, and a broker that has no state for a producer
// accepts any sequence.
type headStart struct {
	conn     *conn
	exchange *exchange
	place    place
	// expiry hangs up, since the request takes memory on the broker that the
	// one before may need.
	expiry *time.Timer
}

// sendAhead encodes the batch for the place that it is likely to get, and gives
// it a head start. It needs no turn. A failure is left to the attempt to meet.
func (w *write) sendAhead(ctx context.Context) {
	l, next := w.log, w.lane.next.Load()
	address, err := l.layout.Load().address(w.partition)
	if next == nil || err != nil || w.build(*next) != nil {
		return
	}
	c, err := l.pool.get(ctx, address)
	if err != nil {
		return
	}
	x := w.request()
	x.withhold = true
	if c.do(ctx, x) != nil {
		c.close()
		return
	}
	w.ahead = &headStart{conn: c, exchange: x, place: *next, expiry: time.AfterFunc(l.cfg.Timeout, c.close)}
}

// send carries out the batch's request, from its head start if that still fits.
func (w *write) send(ctx context.Context, address string) (*exchange, error) {
	if h := w.ahead; h != nil && h.place == w.lane.place && h.conn.address == address && h.expiry.Stop() {
		w.ahead = nil
		defer w.log.pool.put(h.conn)
		err := h.conn.roundTrip(ctx, h.exchange)
		h.conn.broken = h.conn.broken || err != nil // it may still lack the byte
		return h.exchange, err
	}
	w.dropHeadStart()
	x := w.request()
	return x, w.log.pool.do(ctx, address, x)
}

func (w *write) dropHeadStart() {
	if w.ahead != nil {
		w.ahead.expiry.Stop()
		w.ahead.conn.close()
		w.ahead = nil
	}
}
