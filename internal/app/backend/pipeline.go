package backend

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	remote "github.com/tabled/tabled/internal/app/daemon/client"
	"github.com/tabled/tabled/log"
)

const (
	turnCheckInterval = 25 * time.Millisecond
	// A busy import keeps its turn for minTurn although others wait, and an idle
	// one for maxIdle although none does.
	minTurn = 250 * time.Millisecond
	maxIdle = time.Second
)

// Pipeline starts a bulk write, which the caller must close. open returns the table's
// writer on the present connection.
func (s *Session) Pipeline(ctx context.Context, name string, open func(context.Context, string) (catalog.Writer, error)) (catalog.Pipeline, error) {
	if !s.InDirectory() {
		writer, err := open(ctx, name)
		if err != nil {
			return nil, err
		}
		return writer.Pipeline(ctx), nil
	}
	p := &turnPipeline{session: s, open: open, ctx: ctx, name: name, closing: make(chan struct{})}
	if p.beginLocked(); p.err != nil {
		return nil, p.err
	}
	p.checker.Go(p.checkTurns)
	return p, nil
}

// turnPipeline writes to a directory in turns. Each has a connection and a
// pipeline of its own, and so goes through whichever daemon is there by then.
type turnPipeline struct {
	ctx     context.Context
	name    string
	open    func(context.Context, string) (catalog.Writer, error)
	closing chan struct{}
	checker sync.WaitGroup

	mu       sync.Mutex
	session  *Session
	current  catalog.Pipeline // nil between turns
	began    time.Time
	appended bool // since the last check
	position log.Position
	stored   int64 // in the turns that have ended
	err      error
}

func (p *turnPipeline) Append(record log.Record) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.appended = true
	return p.appendLocked(record)
}

func (p *turnPipeline) appendLocked(record log.Record) error {
	for p.err == nil {
		if p.current == nil {
			p.beginLocked()
		} else if err := p.current.Append(record); err == nil || !p.session.Moved(p.ctx, err) {
			return err
		} else {
			p.settleLocked()
		}
	}
	return p.err
}

func (p *turnPipeline) beginLocked() {
	for p.err = p.session.Reconnect(p.ctx); p.err == nil; p.err = p.session.Reconnect(p.ctx) {
		var writer catalog.Writer
		if writer, p.err = p.open(p.ctx, p.name); p.err == nil {
			p.current, p.began = writer.Pipeline(p.ctx), time.Now()
		}
		if !p.session.Moved(p.ctx, p.err) {
			return
		}
	}
}

// settleLocked waits until all that was appended is stored, or cannot be.
func (p *turnPipeline) settleLocked() {
	for p.current != nil {
		ended := p.current
		position, err := ended.Close()
		if p.stored > 0 && ended.Stored() > 0 && position.LogID() != p.position.LogID() {
			err = fmt.Errorf("%w: %q was deleted and made again meanwhile; write everything again", log.ErrUnknownOutcome, p.name)
		}
		p.current, p.position, p.stored = nil, p.position.Merge(position), p.stored+ended.Stored()
		unsent, known := remote.Unsent(ended)
		if !known || !p.session.Moved(p.ctx, err) {
			p.err = errors.Join(p.err, err)
			return
		}
		for i := 0; i < len(unsent) && p.err == nil; i++ {
			p.err = p.appendLocked(unsent[i])
		}
	}
}

// checkTurns ends turns, also while the import waits for its input.
func (p *turnPipeline) checkTurns() {
	var active time.Time
	for ticks := time.Tick(turnCheckInterval); ; {
		select {
		case <-p.closing:
			return
		case <-ticks:
		}
		p.mu.Lock()
		if p.appended || active.IsZero() {
			active = time.Now()
		}
		mayEnd := !p.appended || time.Since(p.began) >= minTurn
		if p.appended = false; p.current != nil && (time.Since(active) >= maxIdle || mayEnd && p.session.Wanted()) {
			p.settleLocked()
			p.err = errors.Join(p.err, p.session.Close())
		}
		p.mu.Unlock()
	}
}

func (p *turnPipeline) Close() (log.Position, error) {
	close(p.closing)
	p.checker.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settleLocked()
	return p.position, p.err
}

func (p *turnPipeline) Stored() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == nil {
		return p.stored
	}
	return p.stored + p.current.Stored()
}
