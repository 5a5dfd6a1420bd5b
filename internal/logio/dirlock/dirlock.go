// Package dirlock gives one owner at a time the use of a directory. The
// operating system releases a lock when its process dies.
package dirlock

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/tabled/tabled/log"
)

// The files that a lock leaves in its directory. They are two because Windows
// lets no one else read a locked file.
const (
	LockFile  = "tabled.lock"
	OwnerFile = "tabled.owner"
)

const ownerFormat = "%d %q\n"

// Lock is the ownership of a directory.
type Lock struct{ file *flock.Flock }

// Acquire takes dir, which it creates if need be. It does not wait: if dir has
// an owner, in this process or another, the error wraps [log.ErrLocked] and
// names the owner.
func Acquire(dir string) (*Lock, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	file := flock.New(filepath.Join(dir, LockFile))
	locked, err := file.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	if !locked {
		return nil, fmt.Errorf("%w: %s is held by %s; stop it, or share the directory through `tabled serve`", log.ErrLocked, dir, owner(dir))
	}
	// The arguments are left out, since they may hold secrets. The note only
	// improves a message, so a full disk must not keep its reader out.
	command := "unknown"
	if len(os.Args) > 0 {
		command = filepath.Base(os.Args[0])
	}
	_ = os.WriteFile(filepath.Join(dir, OwnerFile), fmt.Appendf(nil, ownerFormat, os.Getpid(), command), 0o600)
	return &Lock{file}, nil
}

// Release gives the directory up. It may be called more than once.
func (l *Lock) Release() error {
	if err := l.file.Unlock(); err != nil {
		return fmt.Errorf("unlock %s: %w", filepath.Dir(l.file.Path()), err)
	}
	return nil
}

func owner(dir string) string {
	const unknown = "another process"
	file, err := os.Open(filepath.Join(dir, OwnerFile))
	if err != nil {
		return unknown
	}
	defer func() { _ = file.Close() }()
	var pid int
	var command string
	if _, err := fmt.Fscanf(io.LimitReader(file, 512), ownerFormat, &pid, &command); err != nil {
		return unknown
	}
	return fmt.Sprintf("process %d (%q)", pid, command)
}
