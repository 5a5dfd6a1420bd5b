package backend

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/tabled/tabled/internal/app/daemon/daemonfile"
	"github.com/tabled/tabled/internal/logio/dirlock"
	"github.com/tabled/tabled/log"
)

var errOwned = fmt.Errorf("%w: a daemon has just taken it over; run the command again", log.ErrLocked)

// rootQueue orders what is done with the lock on a directory: a daemon's taking
// it, its stopping, and a command's test of it. No table's name has an @.
func rootQueue(root string) dirlock.Queue {
	return dirlock.Queue{File: filepath.Join(root, turnsDir, "@daemon"), Dir: root}
}

// lockRoot locks a directory, and removes the note of a daemon that was killed,
// whose port may since have gone to another. The caller has the root's turn.
func lockRoot(root string) (*dirlock.Lock, error) {
	lock, err := dirlock.Acquire(root)
	if err != nil {
		return nil, err
	}
	if err := daemonfile.Remove(root); err != nil {
		return nil, errors.Join(err, lock.Release())
	}
	return lock, nil
}

// Withdraw removes the note of a daemon that is about to stop. Commands then wait
// until done is called, which is for when the daemon's catalog is closed.
func Withdraw(ctx context.Context, root string) (done func(), err error) {
	turn, err := rootQueue(root).Wait(ctx)
	if done = func() {}; err == nil {
		done = turn.End
	}
	return done, errors.Join(err, daemonfile.Remove(root))
}

// ownerOf returns the daemon that owns a directory, or nil. Where there is no
// note, it changes nothing.
func ownerOf(ctx context.Context, root string) (*daemonfile.Daemon, error) {
	if _, err := daemonfile.Read(root); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if errors.Is(err, log.ErrFormat) {
		return nil, err
	}
	return probe(ctx, root)
}

// probe is [ownerOf], and also waits for a daemon that is stopping.
func probe(ctx context.Context, root string) (*daemonfile.Daemon, error) {
	turn, err := rootQueue(root).Wait(ctx)
	if err != nil {
		return nil, err
	}
	defer turn.End()
	if lock, err := lockRoot(root); err == nil {
		return nil, lock.Release()
	} else if !errors.Is(err, log.ErrLocked) {
		return nil, err
	}
	daemon, err := daemonfile.Read(root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &daemon, nil
}
