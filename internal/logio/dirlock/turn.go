package dirlock

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const (
	// The pause between two tries is a part of the wait so far, within bounds. Behind
	// others it starts longer, or a process that keeps coming back would keep them out.
	backoffPart    = 8
	minBackoff     = time.Millisecond
	crowdedBackoff = 50 * time.Millisecond
	maxBackoff     = 250 * time.Millisecond
	// A wait for a turn is reported once it has lasted longWait.
	longWait = 10 * time.Second

	// waitersSuffix names the file that those who wait lock together.
	waitersSuffix = "@wait"
)

// Queue is where processes wait for a directory that each needs only briefly. A
// turn does not lock the directory. Whoever has the turn, and still finds the
// directory locked, thus knows that its owner is there to stay.
type Queue struct {
	// File is locked during a turn. It lies outside the directory, which need
	// not exist, and is never removed.
	File string
	// Dir is the directory, for messages.
	Dir string
}

// Turn is the head of a [Queue].
type Turn struct{ file *flock.Flock }

type reportKey struct{}

// WithReport returns a context under which [Queue.Wait] calls report, once, when
// it has waited long.
func WithReport(ctx context.Context, report func(message string)) context.Context {
	return context.WithValue(ctx, reportKey{}, report)
}

// Wait returns the turn, unless ctx ends first. Those who wait get it in random
// order, so that one who is stopped holds up nobody.
func (q Queue) Wait(ctx context.Context) (*Turn, error) {
	least := minBackoff
	if hasWaiters(q.File) {
		least = crowdedBackoff
	} else if turn, err := q.Try(); turn != nil || err != nil {
		return turn, err
	}
	waiters := flock.New(q.File + waitersSuffix)
	defer func() { _ = waiters.Unlock() }()
	report, _ := ctx.Value(reportKey{}).(func(string))
	for start := time.Now(); ; {
		backoff := min(max(time.Since(start)/backoffPart, least), maxBackoff)
		_, _ = waiters.TryRLock() // it fails while someone looks for waiters, and is tried again
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(backoff/2 + rand.N(backoff)):
		}
		if turn, err := q.Try(); turn != nil || err != nil {
			return turn, err
		}
		if report != nil && time.Since(start) >= longWait {
			report(fmt.Sprintf("waiting for a turn with %s, which %s took last", q.Dir, owner(q.Dir)))
			report = nil
		}
	}
}

// Try returns the turn, or nil if another has it.
func (q Queue) Try() (*Turn, error) {
	file, locked := flock.New(q.File), false
	err := os.MkdirAll(filepath.Dir(q.File), 0o750)
	if err == nil {
		locked, err = file.TryLock()
	}
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", q.Dir, err)
	} else if !locked {
		return nil, nil
	}
	return &Turn{file}, nil
}

// Wanted reports whether another process waits for the turn.
func (t *Turn) Wanted() bool { return hasWaiters(t.file.Path()) }

// End gives the turn up. It may be called more than once.
func (t *Turn) End() { _ = t.file.Unlock() } // at worst it ends with the process

func hasWaiters(turnFile string) bool {
	// Where nobody has ever waited there is no file, and this makes none.
	waiters := flock.New(turnFile+waitersSuffix, flock.SetFlag(os.O_RDONLY))
	defer func() { _ = waiters.Unlock() }()
	free, err := waiters.TryLock()
	return err == nil && !free
}
