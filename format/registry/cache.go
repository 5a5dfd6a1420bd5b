package registry

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
)

// cache holds compiled schemas, and lets one caller at a time load each.
type cache struct {
	ready atomic.Pointer[map[schemaID]schema] // replaced whole, so that records take no lock

	mu      sync.Mutex
	loading map[schemaID]*attempt
}

type attempt struct {
	done chan struct{}
	err  error // for those who waited; nil tells them to look again
}

func (c *cache) schemas() map[schemaID]schema {
	if m := c.ready.Load(); m != nil {
		return *m
	}
	return nil
}

// get keeps no failure. load runs on its caller's goroutine and context.
func (c *cache) get(ctx context.Context, id schemaID, load func(context.Context, schemaID) (schema, error)) (schema, error) {
	for {
		if s, ok := c.schemas()[id]; ok {
			return s, nil
		}
		a, mine := c.join(id)
		if mine {
			return c.lead(ctx, id, a, load)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-a.done:
			if a.err != nil {
				return nil, a.err
			}
		}
	}
}

func (c *cache) join(id schemaID) (a *attempt, mine bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if a, ok := c.loading[id]; ok {
		return a, false
	}
	if c.loading == nil {
		c.loading = map[schemaID]*attempt{}
	}
	a = &attempt{done: make(chan struct{})}
	c.loading[id] = a
	return a, true
}

func (c *cache) lead(ctx context.Context, id schemaID, a *attempt, load func(context.Context, schemaID) (schema, error)) (schema, error) {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.loading, id)
		close(a.done)
	}()
	if s, ok := c.schemas()[id]; ok { // another attempt ended just before this one began
		return s, nil
	}
	s, err := load(ctx, id)
	if err != nil {
		if ctx.Err() == nil { // otherwise only this caller has given up
			a.err = err
		}
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	next := map[schemaID]schema{id: s}
	maps.Copy(next, c.schemas())
	c.ready.Store(&next)
	return s, nil
}
