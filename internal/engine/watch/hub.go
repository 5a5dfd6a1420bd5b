package watch

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/tabled/tabled/internal/engine/apply"
	"github.com/tabled/tabled/internal/engine/notify"
	"github.com/tabled/tabled/internal/engine/quota"
	"github.com/tabled/tabled/internal/engine/store"
)

var errLagging = errors.New("the watch's buffer is full")

// Hub hands each commit to every watch, and never waits for one. The zero value works.
type Hub struct {
	// Quota, unless nil, bounds the commits that wait for the watches of several hubs.
	Quota *quota.Quota

	mu        sync.Mutex
	all       map[*queue]bool
	listeners map[*Listener]bool
	ended     error
}

// queue holds the notices of one watch.
type queue struct {
	limit      int
	filled     notify.Flag
	leaveQuota func()

	mu          sync.Mutex
	notices     []notice
	size        int
	commitBytes int   // of the size; the rest stands for rebuilds
	err         error // comes after the queue
}

// notice is a commit, or a rebuild as the tables before and after it. The
// watch that takes a notice closes its snapshots.
type notice struct {
	commit   *sharedCommit
	old, new *store.Snapshot
}

// sharedCommit counts against the quota once, for as long as any queue has it.
type sharedCommit struct {
	*apply.Commit
	quota *quota.Quota
	users atomic.Int32
}

func (c *sharedCommit) release() {
	if c != nil && c.users.Add(-1) == 0 {
		c.quota.Add(-c.Size)
	}
}

func (n notice) commitBytes() int {
	if n.commit == nil {
		return 0
	}
	return n.commit.Size
}

func (n notice) release() {
	n.commit.release()
	for _, s := range []*store.Snapshot{n.old, n.new} {
		if s != nil {
			s.Close()
		}
	}
}

// join starts a queue, and calls begin to find the state that it follows. The
// queue may start with commits that this state has already.
func (h *Hub) join(limit int, begin func() error) (*queue, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended != nil {
		return nil, h.ended
	}
	if err := begin(); err != nil {
		return nil, err
	}
	if h.all == nil {
		h.all = map[*queue]bool{}
	}
	q := &queue{limit: limit, filled: notify.NewFlag()}
	h.all[q], q.leaveQuota = true, h.Quota.Join(q)
	return q, nil
}

func (h *Hub) leave(q *queue) {
	h.mu.Lock()
	delete(h.all, q)
	h.mu.Unlock()
	q.fail(context.Canceled)
	q.leaveQuota()
}

// Stage returns the stage that feeds the watches.
func (h *Hub) Stage() apply.Stage { return apply.Stage{Committed: h.publish} }

func (h *Hub) publish(c *apply.Commit) {
	if len(c.Groups) == 0 || c.After.Seq == c.Before.Seq {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.all) == 0 {
		return
	}
	shared := &sharedCommit{Commit: c, quota: h.Quota}
	shared.users.Store(int32(len(h.all)))
	h.Quota.Add(c.Size)
	for q := range h.all {
		q.push(notice{commit: shared}, c.Size)
	}
	h.Quota.Enforce()
}

// Swap calls replace, and gives each watch both generations to compare. That is
// done at the watch's own pace, so it takes no memory however much differs.
func (h *Hub) Swap(old, next *store.Generation, replace func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	replace()
	for q := range h.all {
		var n notice
		var oldErr, newErr error
		n.old, oldErr = old.Snapshot()
		n.new, newErr = next.Snapshot()
		if err := errors.Join(oldErr, newErr); err != nil {
			n.release()
			q.fail(cannotCompare(err))
			continue
		}
		// A rebuild holds disk space, so only a few may wait.
		q.push(n, q.limit/4)
	}
}

// Interrupt ends the present watches, and allows later ones.
func (h *Hub) Interrupt(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for q := range h.all {
		q.fail(cause)
	}
}

// End ends every watch, and waits for the listeners that are not in a call.
func (h *Hub) End(cause error) {
	h.mu.Lock()
	h.ended = cause
	for q := range h.all {
		q.fail(cause)
	}
	listeners := h.listeners
	h.listeners = nil
	h.mu.Unlock()
	for l := range listeners {
		l.halt(cause)
	}
}

func (q *queue) push(n notice, size int) {
	q.mu.Lock()
	// One commit always fits, or a large one would end every watch.
	accepted := q.err == nil && (len(q.notices) == 0 || q.size+size <= q.limit)
	if accepted {
		q.notices, q.size, q.commitBytes = append(q.notices, n), q.size+size, q.commitBytes+n.commitBytes()
	}
	q.mu.Unlock()
	if !accepted {
		n.release()
		q.fail(errLagging)
	}
	q.filled.Set()
}

// Held implements [quota.Holder]. As in push, one commit always fits.
func (q *queue) Held() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.notices) == 0 {
		return 0
	}
	return q.commitBytes - q.notices[0].commitBytes()
}

// Evict implements [quota.Holder].
func (q *queue) Evict() { q.fail(errLagging) }

// fail drops the queue, and makes next return the first such error.
func (q *queue) fail(err error) {
	q.mu.Lock()
	dropped := q.notices
	if q.notices = nil; q.err == nil {
		q.err = err
	}
	q.mu.Unlock()
	for _, n := range dropped {
		n.release()
	}
	q.filled.Set()
}

func (q *queue) next(ctx context.Context) (notice, error) {
	for ctx.Err() == nil {
		if n, ok, err := q.pop(); ok || err != nil {
			return n, err
		}
		select {
		case <-q.filled:
		case <-ctx.Done():
		}
	}
	return notice{}, context.Cause(ctx)
}

func (q *queue) pop() (n notice, ok bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.notices) == 0 {
		return n, false, q.err
	}
	n, q.notices[0], q.notices = q.notices[0], notice{}, q.notices[1:]
	if n.commit != nil {
		q.size, q.commitBytes = q.size-n.commit.Size, q.commitBytes-n.commit.Size
		n.commit.release()
	} else {
		q.size -= q.limit / 4
	}
	return n, true, nil
}
