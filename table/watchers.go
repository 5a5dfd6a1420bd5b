package table

import (
	"context"
	"errors"
	"sync"

	"github.com/tabled/tabled/internal/store"
)

var errLagging = errors.New("the watch's buffer is full")

// watchers hands each commit to every watch, and never waits for one.
type watchers struct {
	mu        sync.Mutex
	all       map[*watcher]bool
	listeners map[*Listener]bool
	ended     error
}

// watcher is the queue of one watch.
type watcher struct {
	limit  int
	filled chan struct{}

	mu    sync.Mutex
	queue []notice
	size  int
	err   error // comes after the queue
}

// notice is a commit, or a rebuild as the tables before and after it. The
// watcher that takes a notice closes its snapshots.
type notice struct {
	commit   *commit
	old, new *store.Snapshot
}

func (n notice) release() {
	for _, s := range []*store.Snapshot{n.old, n.new} {
		if s != nil {
			s.Close()
		}
	}
}

// join starts a queue, and calls begin to find the state that it follows. The
// queue may start with commits that this state has already.
func (ws *watchers) join(limit int, begin func() error) (*watcher, error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.ended != nil {
		return nil, ws.ended
	}
	if err := begin(); err != nil {
		return nil, err
	}
	if ws.all == nil {
		ws.all = map[*watcher]bool{}
	}
	w := &watcher{limit: limit, filled: make(chan struct{}, 1)}
	ws.all[w] = true
	return w, nil
}

func (ws *watchers) leave(w *watcher) {
	ws.mu.Lock()
	delete(ws.all, w)
	ws.mu.Unlock()
	w.fail(context.Canceled)
}

func (ws *watchers) publish(c *commit) {
	if c.after.Seq == c.before.Seq {
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for w := range ws.all {
		w.push(notice{commit: c}, c.size)
	}
}

// swap calls replace, and gives each watch both generations to compare. That is
// done at the watch's own pace, so it takes no memory however much differs.
func (ws *watchers) swap(old, next *store.Generation, replace func()) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	replace()
	for w := range ws.all {
		var n notice
		var oldErr, newErr error
		n.old, oldErr = old.Snapshot()
		n.new, newErr = next.Snapshot()
		if err := errors.Join(oldErr, newErr); err != nil {
			n.release()
			w.fail(cannotCompare(err))
			continue
		}
		// A rebuild holds disk space, so only a few may wait.
		w.push(n, w.limit/4)
	}
}

// end ends every watch, and waits for the listeners that are not in a call.
func (ws *watchers) end(cause error) {
	ws.mu.Lock()
	ws.ended = cause
	for w := range ws.all {
		w.fail(cause)
	}
	listeners := ws.listeners
	ws.listeners = nil
	ws.mu.Unlock()
	for l := range listeners {
		l.halt(cause)
	}
}

func (w *watcher) push(n notice, size int) {
	w.mu.Lock()
	// One commit always fits, or a large one would end every watch.
	accepted := w.err == nil && (len(w.queue) == 0 || w.size+size <= w.limit)
	if accepted {
		w.queue, w.size = append(w.queue, n), w.size+size
	}
	w.mu.Unlock()
	if !accepted {
		n.release()
		w.fail(errLagging)
	}
	nudge(w.filled)
}

// fail drops the queue, and makes next return the first such error.
func (w *watcher) fail(err error) {
	w.mu.Lock()
	queue := w.queue
	if w.queue = nil; w.err == nil {
		w.err = err
	}
	w.mu.Unlock()
	for _, n := range queue {
		n.release()
	}
	nudge(w.filled)
}

func (w *watcher) next(ctx context.Context) (notice, error) {
	for ctx.Err() == nil {
		if n, ok, err := w.pop(); ok || err != nil {
			return n, err
		}
		select {
		case <-w.filled:
		case <-ctx.Done():
		}
	}
	return notice{}, context.Cause(ctx)
}

func (w *watcher) pop() (n notice, ok bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) == 0 {
		return n, false, w.err
	}
	n, w.queue[0], w.queue = w.queue[0], notice{}, w.queue[1:]
	if n.commit != nil {
		w.size -= n.commit.size
	} else {
		w.size -= w.limit / 4
	}
	return n, true, nil
}
