package backend

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/tabled/tabled/internal/catalog"
	"github.com/tabled/tabled/internal/dirlock"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

// What a root holds.
const (
	logsDir       = "logs"  // a directory for each table
	viewsDir      = "views" // the same
	localStateDir = "local" // a root of its own
)

// directory is a root of embedded logs. It locks the root at the first use of
// a table, so that a look at what is not there leaves nothing behind.
type directory struct {
	root   string
	logger *slog.Logger

	mu   sync.Mutex
	lock *dirlock.Lock
}

func (d *directory) Names(context.Context) ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(d.root, logsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if !entry.Type().IsRegular() && catalog.CheckName(entry.Name()) == nil {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

func (d *directory) Create(ctx context.Context, name string, opts log.CreateOptions) error {
	if err := d.acquire(); err != nil {
		return err
	}
	return embedded.Create(ctx, embedded.Config{Dir: d.logDir(name)}, opts)
}

func (d *directory) Open(ctx context.Context, name string, forWriting bool) (log.Log, error) {
	if _, err := os.Stat(d.logDir(name)); !forWriting && errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s has no %q; see `tabled tables`, or make it with `tabled create %[3]s`", log.ErrNotFound, d.root, name)
	}
	if err := d.acquire(); err != nil {
		return nil, err
	}
	lg, err := embedded.Open(ctx, embedded.Config{Dir: d.logDir(name), MustExist: !forWriting, Logger: d.logger})
	if err != nil {
		return nil, err
	}
	return measuredLog{lg}, nil
}

type measuredLog struct{ *embedded.Log }

func (l measuredLog) LogStats() catalog.LogStats { return catalog.LogStats(l.Stats()) }

func (d *directory) MakesOnWrite() bool { return true }

// CompactAdvice is empty, since an embedded log compacts on demand.
func (d *directory) CompactAdvice(string) string { return "" }

func (d *directory) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lock == nil {
		return nil
	}
	return d.lock.Release()
}

func (d *directory) logDir(name string) string { return filepath.Join(d.root, logsDir, name) }

func (d *directory) acquire() (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lock == nil {
		d.lock, err = dirlock.Acquire(d.root)
	}
	return err
}
