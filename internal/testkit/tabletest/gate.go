package tabletest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tabled/tabled/log"
)

// gate stands between a log and a view, and holds the view up once.
type gate struct {
	log.Log
	// disconnects ends the backend's read, and loses what it fetched ahead.
	// Otherwise the read stays open, as in a process that is only slow.
	disconnects bool
	// shutAfter, unless empty, shuts the gate behind the first record of this key.
	shutAfter string

	shut   atomic.Bool
	catch  sync.Once
	caught chan struct{} // closed when a batch has met the shut gate
	opened chan struct{}
}

var errDisconnected = fmt.Errorf("%w: the test cut the connection", log.ErrUnavailable)

func newGate(lg log.Log) *gate {
	return &gate{Log: lg, caught: make(chan struct{}), opened: make(chan struct{})}
}

func (g *gate) open() { close(g.opened) }

func (g *gate) holds() bool {
	select {
	case <-g.opened:
		return false
	default:
		return g.shut.Load()
	}
}

func (g *gate) wait(ctx context.Context) error {
	g.catch.Do(func() { close(g.caught) })
	select {
	case <-g.opened:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *gate) Read(ctx context.Context, from log.Position, partitions []int, fn func(*log.Batch) error) error {
	err := g.Log.Read(ctx, from, partitions, func(b *log.Batch) error {
		if g.holds() {
			if g.disconnects {
				return errDisconnected
			}
			if err := g.wait(ctx); err != nil {
				return err
			}
		}
		if g.shutAfter != "" && slices.ContainsFunc(b.Records, func(r log.Record) bool { return string(r.Key) == g.shutAfter }) {
			g.shut.Store(true)
		}
		return fn(b)
	})
	// The view hears of the outage only when it is over, so that a slow compactor
	// cannot outlast the patience of a first load.
	if errors.Is(err, errDisconnected) {
		return errors.Join(err, g.wait(ctx))
	}
	return err
}
