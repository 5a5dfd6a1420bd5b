package remote

import (
	"context"
	"fmt"
	"io"
	"time"
)

// How long a daemon may be silent. It ends an ordinary request within 90
// seconds, and a watch has a heartbeat every 10.
const (
	usualPatience = 2 * time.Minute
	watchPatience = 35 * time.Second
	// endless is for work whose time grows with the table.
	endless = time.Duration(1<<63 - 1)
)

// patience ends a request whose daemon is silent. Its clock runs only while the
// caller waits, so a slow reader of the answer is not taken for that.
type patience struct {
	limit  time.Duration
	timer  *time.Timer
	ctx    context.Context // the request's
	cancel context.CancelCauseFunc
	body   io.ReadCloser
}

// newPatience starts the wait for an answer's header.
func newPatience(ctx context.Context, limit time.Duration) *patience {
	p := &patience{limit: limit}
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	p.timer = time.AfterFunc(limit, func() { p.cancel(fmt.Errorf("it was silent for %v", limit)) })
	return p
}

func (p *patience) Read(data []byte) (int, error) {
	p.timer.Reset(p.limit)
	defer p.timer.Stop()
	return p.body.Read(data)
}

func (p *patience) Close() error {
	defer p.cancel(nil)
	if p.timer.Stop(); p.body == nil {
		return nil
	}
	return p.body.Close()
}
