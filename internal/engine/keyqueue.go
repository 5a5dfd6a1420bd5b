package engine

import (
	"context"
	"sync"
)

// KeyQueue lets the calls for each key take turns, in the order of their arrival. The
// zero value works.
type KeyQueue struct {
	mu    sync.Mutex
	turns map[string]*keyTurn
}

type keyTurn struct {
	taken chan struct{}
	users int
}

// Wait waits for a key's turn, which lasts until the first call of end.
func (q *KeyQueue) Wait(ctx context.Context, key string) (end func(), err error) {
	q.mu.Lock()
	t := q.turns[key]
	if t == nil {
		if t = (&keyTurn{taken: make(chan struct{}, 1)}); q.turns == nil {
			q.turns = map[string]*keyTurn{}
		}
		q.turns[key] = t
	}
	t.users++
	q.mu.Unlock()
	leave := func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		if t.users--; t.users == 0 {
			delete(q.turns, key)
		}
	}
	select {
	case t.taken <- struct{}{}:
		return sync.OnceFunc(func() { <-t.taken; leave() }), nil
	case <-ctx.Done():
		leave()
		return nil, context.Cause(ctx)
	}
}
