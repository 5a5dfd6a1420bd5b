package client

import (
	"context"
	"fmt"
	"io"
	"time"
)

// How long a daemon may be silent. It ends an ordinary request within 90
// seconds, and a watch has a heartbeat every 10.
const (
	usualIdleTimeout = 2 * time.Minute
	watchIdleTimeout = 35 * time.Second
	// noTimeout is for work whose time grows with the table.
	noTimeout = time.Duration(1<<63 - 1)
)

// idleTimer ends a request whose daemon is silent. Its clock runs only while the
// caller waits, so a slow reader of the answer is not taken for that.
type idleTimer struct {
	limit  time.Duration
	timer  *time.Timer
	ctx    context.Context // the request's
	cancel context.CancelCauseFunc
	body   io.ReadCloser
}

// newIdleTimer starts the wait for an answer's header.
func newIdleTimer(ctx context.Context, limit time.Duration) *idleTimer {
	p := &idleTimer{limit: limit}
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	p.timer = time.AfterFunc(limit, func() { p.cancel(fmt.Errorf("it was silent for %v", limit)) })
	return p
}

func (p *idleTimer) Read(data []byte) (int, error) {
	p.timer.Reset(p.limit)
	defer p.timer.Stop()
	return p.body.Read(data)
}

func (p *idleTimer) Close() error {
	defer p.cancel(nil)
	if p.timer.Stop(); p.body == nil {
		return nil
	}
	return p.body.Close()
}
