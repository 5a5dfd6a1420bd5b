// Package group lets concurrent calls share one request to a log.
package group

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// Group runs one request at a time. A call that finds none under way makes its own at
// once. Those that come meanwhile wait, and share the next. The zero value works.
type Group[T any] struct {
	mu      sync.Mutex
	busy    bool
	waiting []*call[T]
}

// Request serves one or more items, in order.
type Request[T any] struct {
	// Take returns how many of the waiting items fit in one request. If it is nil, all do.
	Take func(waiting []T) int
	// Keep, unless nil, is called before an item has to wait, and so may outlive its call.
	Keep func(T)
	Run  func(ctx context.Context, items []T)
}

type call[T any] struct {
	ctx  context.Context
	item T
	done chan struct{}
}

// Do returns nil once a request that began after the call has served the item. If ctx
// ends first, sent tells whether that request is under way; the item is then no longer
// the caller's. All calls must give the same kind of request.
func (g *Group[T]) Do(ctx context.Context, item T, r Request[T]) (sent bool, err error) {
	g.mu.Lock()
	if !g.busy {
		g.busy = true
		g.mu.Unlock()
		defer func() {
			if calls := g.next(r); calls != nil {
				go g.serve(calls, r)
			}
		}()
		r.Run(ctx, []T{item})
		return true, nil
	}
	if r.Keep != nil {
		r.Keep(item)
	}
	c := &call[T]{ctx, item, make(chan struct{})}
	g.waiting = append(g.waiting, c)
	g.mu.Unlock()
	select {
	case <-c.done:
		return true, nil
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.waiting, c)
	if i >= 0 {
		g.waiting = slices.Delete(g.waiting, i, i+1)
	}
	return i < 0, context.Cause(ctx)
}

// next returns the calls of the next request, or nil once the group is idle.
func (g *Group[T]) next(r Request[T]) []*call[T] {
	g.mu.Lock()
	defer g.mu.Unlock()
	n := len(g.waiting)
	if g.busy = n > 0; !g.busy {
		return nil
	}
	if r.Take != nil {
		n = max(1, r.Take(itemsOf(g.waiting)))
	}
	calls := g.waiting[:n:n]
	g.waiting = slices.Clone(g.waiting[n:])
	return calls
}

// serve makes requests until no call waits. Each lasts while any of its calls does.
func (g *Group[T]) serve(calls []*call[T], r Request[T]) {
	for ; calls != nil; calls = g.next(r) {
		ctx, cancel := context.WithCancel(context.WithoutCancel(calls[0].ctx))
		var left atomic.Int64
		left.Store(int64(len(calls)))
		forget := make([]func() bool, len(calls))
		for i, c := range calls {
			forget[i] = context.AfterFunc(c.ctx, func() {
				if left.Add(-1) == 0 {
					cancel()
				}
			})
		}
		r.Run(ctx, itemsOf(calls))
		for i, c := range calls {
			forget[i]()
			close(c.done)
		}
		cancel()
		runtime.Gosched() // so that callers who come straight back share the next request
	}
}

func itemsOf[T any](calls []*call[T]) []T {
	items := make([]T, len(calls))
	for i, c := range calls {
		items[i] = c.item
	}
	return items
}
