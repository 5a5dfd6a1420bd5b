package catalog

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/internal/logio/dirlock"
)

// What the root of all views holds beside the plain ones. No table's name has an @.
const (
	shapesDir  = "@shapes"  // TABLE/HASH is a view that has a shape
	schemasDir = "@schemas" // what formats keep of their registries
	turnsDir   = "@turns"   // the queue of each view
	copiesDir  = "@copies"  // ID/N/NAME stands in for a view that a process holds for long
)

// keptShapes is how many views a table keeps beside its plain one.
const keptShapes = 3

func storedViewOf(root, name string, shape Shape) storedView {
	if name = dirName(name); len(shape) == 0 {
		return storedView{root, name}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", shape)) // fmt sorts a map
	return storedView{root, filepath.Join(shapesDir, name, fmt.Sprintf("%x", sum[:8]))}
}

func isIndex(setting string) bool { return strings.HasPrefix(setting, ShapeIndex) }

func (s Shape) withoutIndexes() Shape {
	rows := maps.Clone(s)
	maps.DeleteFunc(rows, func(setting, _ string) bool { return isIndex(setting) })
	return rows
}

// storedView returns where a table's view persists. Commands come with different indexes
// in turn, so each set has a view, which [inheritRows] starts. A daemon has one, whose
// indexes change in place.
func (l *Local) storedView(root, name string, shape Shape) (_ storedView, shaped bool) {
	rows := shape.withoutIndexes()
	exact, shared := storedViewOf(root, name, shape), storedViewOf(root, name, rows)
	if l.opts.Brief || exact == shared {
		return exact, len(shape) > 0
	}
	// One with these very indexes may be the only copy of records that the log has lost.
	if _, err := os.Stat(exact.dir()); err == nil && !exact.moveTo(shared) {
		return exact, true
	}
	return shared, len(rows) > 0
}

// moveTo renames a view that is not in use, unless there is one in that place.
func (v storedView) moveTo(other storedView) bool {
	turn, _ := v.queue().Try()
	if turn == nil {
		return false
	}
	defer turn.End()
	lock, err := dirlock.Acquire(v.dir())
	return err == nil && lock.Release() == nil && os.Rename(v.dir(), other.dir()) == nil
}

// claimShape makes room for a view that has a shape. It removes those that were
// started longest ago, unless they are in use. The caller has the view's turn.
func claimShape(v storedView) error {
	dir := v.dir()
	parent, own := filepath.Split(dir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(parent)
	if err != nil {
		return err
	}
	var others []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.IsDir() && entry.Name() != own && len(entry.Name()) == len(own) {
			others = append(others, info)
		}
	}
	slices.SortFunc(others, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range others[min(len(others), keptShapes-1):] {
		// What stays is tried again at the next start.
		other := storedView{v.root, filepath.Join(filepath.Dir(v.path), old.Name())}
		if turn, _ := other.queue().Try(); turn != nil {
			other.removeCopies()
			_ = removeView(other.dir())
			turn.End()
		}
	}
	return os.Chtimes(dir, time.Time{}, time.Now())
}

// removeView empties a view's directory under its lock, so that no process
// starts on half of it. It leaves that of a newer version alone.
func removeView(dir string) error {
	if err := store.CheckFormat(dir); err != nil {
		return err
	}
	lock, err := dirlock.Acquire(dir)
	if err != nil {
		return err
	}
	// In the order of their names, the pointer goes before its generations.
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); err == nil && name != dirlock.LockFile && name != dirlock.OwnerFile {
			err = os.RemoveAll(filepath.Join(dir, name))
		}
	}
	if err != nil {
		return errors.Join(err, lock.Release())
	}
	// Windows cannot remove a file that is locked.
	removed := os.RemoveAll(dir)
	if err := lock.Release(); removed != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	return nil
}
