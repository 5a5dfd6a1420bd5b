// Package storetest gives a view a disk that can fail, crash and rot.
package storetest

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/tabled/tabled/internal/engine/store"
)

// Disk is a file system in memory that knows what has been synced.
type Disk struct {
	memory *vfs.MemFS

	mu       sync.Mutex
	hook     func(write bool) error
	noTables bool
}

// New returns an empty disk.
func New() *Disk { return &Disk{memory: vfs.NewCrashableMem()} }

// With returns a context that makes a view keep its directory on the disk.
func (d *Disk) With(ctx context.Context) context.Context {
	return store.WithFS(ctx, errorfs.Wrap(d.memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.noTables && op.Kind == errorfs.OpFileWrite && strings.HasSuffix(op.Path, ".sst") {
			return syscall.ENOSPC
		}
		if d.hook == nil || op.Kind == errorfs.OpFileClose {
			return nil
		}
		return d.hook(op.Kind.ReadOrWrite() == errorfs.OpIsWrite)
	})))
}

// Before has hook called ahead of every operation, one call at a time. If it
// returns an error, so does the operation. A nil hook mends the disk.
func (d *Disk) Before(hook func(write bool) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook, d.noTables = hook, false
}

// Fill makes every write fail as on a full disk.
func (d *Disk) Fill() {
	d.Before(func(write bool) error {
		if write {
			return syscall.ENOSPC
		}
		return nil
	})
}

// FillTables makes the writes of Pebble's tables fail as on a full disk. Small files
// still fit, so a generation can start, and not finish.
func (d *Disk) FillTables() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.noTables = true
}

// Crash returns what a power cut now would leave: all that is synced, and none,
// some or all of the rest. It may be called from a hook.
func (d *Disk) Crash(rng *rand.Rand) *Disk {
	return &Disk{memory: d.memory.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * rng.IntN(3), RNG: rng})}
}

// Files returns the paths of the files below a directory that are not empty.
func (d *Disk) Files(dir string) []string {
	names, _ := d.memory.List(dir)
	slices.Sort(names)
	var files []string
	for _, name := range names {
		path := d.memory.PathJoin(dir, name)
		if info, err := d.memory.Stat(path); err == nil && info.IsDir() {
			files = append(files, d.Files(path)...)
		} else if err == nil && info.Size() > 0 {
			files = append(files, path)
		}
	}
	return files
}

// Remove deletes a file.
func (d *Disk) Remove(path string) error { return d.memory.Remove(path) }

// FlipBit changes one random bit of a file, durably.
func (d *Disk) FlipBit(path string, rng *rand.Rand) error {
	file, err := d.memory.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	data, err := io.ReadAll(file)
	if err == nil && len(data) > 0 {
		at := rng.IntN(len(data))
		_, err = file.WriteAt([]byte{data[at] ^ 1<<rng.IntN(8)}, int64(at))
	}
	return errors.Join(err, file.Sync(), file.Close())
}
