package catalog

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/dirlock"
	"github.com/tabled/tabled/internal/store"
)

// What the root of all views holds beside the plain ones. No table's name has an @.
const (
	shapesDir  = "@shapes"  // TABLE/HASH is a view that has a shape
	schemasDir = "@schemas" // what formats keep of their registries
)

// keptShapes is how many views a table keeps beside its plain one.
const keptShapes = 3

// claimViewDir returns the directory of a view. To make room for one that has a
// shape, it removes those that were started longest ago, unless they are in use.
func claimViewDir(root, name string, shape Shape) (string, error) {
	if len(shape) == 0 {
		return filepath.Join(root, name), nil
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", shape)) // fmt sorts a map
	parent, own := filepath.Join(root, shapesDir, name), fmt.Sprintf("%x", sum[:8])
	dir := filepath.Join(parent, own)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	entries, err := os.ReadDir(parent)
	if err != nil {
		return "", err
	}
	var others []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.IsDir() && entry.Name() != own && len(entry.Name()) == len(own) {
			others = append(others, info)
		}
	}
	slices.SortFunc(others, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range others[min(len(others), keptShapes-1):] {
		_ = removeView(filepath.Join(parent, old.Name())) // the next start tries again
	}
	return dir, os.Chtimes(dir, time.Time{}, time.Now())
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
