package catalog

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/tabled/tabled/internal/logio/dirlock"
	"github.com/tabled/tabled/log"
)

// A daemon would keep a copy of a view for good, so it waits this long for the
// view itself, which a watch gives up on finding the daemon.
const (
	daemonPatience = 2 * time.Second
	daemonBackoff  = 50 * time.Millisecond
)

// storedView is a view's directory under a root that processes share.
type storedView struct{ root, path string }

func (v storedView) dir() string { return filepath.Join(v.root, v.path) }

func (v storedView) id() string {
	sum := sha256.Sum256([]byte(filepath.ToSlash(v.path)))
	return fmt.Sprintf("%x", sum[:8])
}

func (v storedView) queue() dirlock.Queue {
	return dirlock.Queue{File: filepath.Join(v.root, turnsDir, v.id()), Dir: v.dir()}
}

func (v storedView) copiesDir() string { return filepath.Join(v.root, copiesDir, v.id()) }

// copyDir ends in the view's own name, which package statestore insists on.
func (v storedView) copyDir(number string) string {
	return filepath.Join(v.copiesDir(), number, filepath.Base(v.path))
}

// removeCopies leaves those that are in use. The caller has the view's turn.
func (v storedView) removeCopies() {
	copies, err := os.ReadDir(v.copiesDir())
	if err != nil {
		return
	}
	// What stays is tried again at the next start.
	for _, entry := range copies {
		_ = removeView(v.copyDir(entry.Name()))
		_ = os.Remove(filepath.Join(v.copiesDir(), entry.Name()))
	}
	_ = os.Remove(v.copiesDir())
}

// openStored waits for a view's turn, and calls open with its directory. If a
// process holds that for long, as a watch does, it tries those of copies.
func (l *Local) openStored(ctx context.Context, v storedView, open func(dir string) error) error {
	turn, err := v.queue().Wait(ctx)
	if err != nil {
		return err
	}
	err = open(v.dir())
	for start := time.Now(); !l.opts.Brief && errors.Is(err, log.ErrLocked) && time.Since(start) < daemonPatience; err = open(v.dir()) {
		select {
		case <-time.After(daemonBackoff):
		case <-ctx.Done():
			turn.End()
			return context.Cause(ctx)
		}
	}
	if err == nil {
		v.removeCopies()
	}
	for n := 1; errors.Is(err, log.ErrLocked); n++ {
		err = open(v.copyDir(strconv.Itoa(n)))
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && l.opts.Brief && !l.yielded {
		l.turns = append(l.turns, turn)
	} else {
		turn.End()
	}
	return err
}

// Yield tells other processes to wait no longer for the views of a catalog that
// is [Options.Brief], and to use copies.
func (l *Local) Yield() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, turn := range l.turns {
		turn.End()
	}
	l.turns, l.yielded = nil, true
}
