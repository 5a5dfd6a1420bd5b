package backend

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/logio/dirlock"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/embedded"
)

// What a root holds.
const (
	logsDir       = "logs"  // a directory for each table
	viewsDir      = "views" // the same
	turnsDir      = "turns" // a file for each table
	localStateDir = "local" // a root of its own
)

// A process that was killed loses its locks and connections one by one. What
// seems to be left of it is looked at this often before it is believed.
const (
	lookTimes    = 20
	lookInterval = 50 * time.Millisecond
)

// directory is a root of embedded logs. A log is opened in its turn. A daemon then
// ends the turn and keeps the log, and a command keeps the two together. A look at
// what is not there leaves nothing behind.
type directory struct {
	root string
	// home is where the daemon that would own root leaves its note.
	home   string
	logger *slog.Logger

	command *command      // nil in a daemon
	lock    *dirlock.Lock // a daemon's, on root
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

func (d *directory) Create(ctx context.Context, name string, opts catalog.CreateOptions) error {
	if len(opts.Settings) > 0 {
		return fmt.Errorf("%w: a table in a directory has no settings of a broker's; drop --set", log.ErrRefused)
	}
	turn, err := d.inTurn(ctx, name, func() error { return embedded.Create(ctx, embedded.Config{Dir: d.logDir(name)}, opts.CreateOptions) })
	if err == nil {
		turn.End()
	}
	return err
}

func (d *directory) Open(ctx context.Context, name string, forWriting bool) (log.Log, error) {
	lg, turn, err := d.open(ctx, name, forWriting)
	if err != nil {
		return nil, err
	}
	if d.command != nil {
		return newSharedLog(d, name, lg, turn), nil
	}
	turn.End()
	return measuredLog{lg}, nil
}

func (d *directory) open(ctx context.Context, name string, forWriting bool) (lg *embedded.Log, turn *dirlock.Turn, err error) {
	if _, err := os.Stat(d.logDir(name)); !forWriting && errors.Is(err, fs.ErrNotExist) && !strings.Contains(name, "/") {
		return nil, nil, fmt.Errorf("%w: %s has no %q; see `tabled tables`, or make it with `tabled create %[3]s`", log.ErrNotFound, d.root, name)
	}
	turn, err = d.inTurn(ctx, name, func() (err error) {
		lg, err = embedded.Open(ctx, embedded.Config{Dir: d.logDir(name), MustExist: !forWriting, Logger: d.logger})
		return err
	})
	return lg, turn, err
}

// inTurn calls fn, which locks a log, in that log's turn. It returns the turn if
// fn succeeds.
func (d *directory) inTurn(ctx context.Context, name string, fn func() error) (turn *dirlock.Turn, err error) {
	if strings.Contains(name, "/") {
		return nil, fmt.Errorf("%w: %.80q is not a table name in a directory; only Pulsar's topics have names with slashes", log.ErrRefused, name)
	}
	lookAgain(ctx, func() bool {
		if turn, err = d.queue(name).Wait(ctx); err != nil {
			return false
		}
		if err = fn(); err != nil {
			turn.End()
		}
		if !errors.Is(err, log.ErrLocked) || d.command == nil {
			return errors.Is(err, log.ErrLocked)
		}
		if daemon, probeErr := probe(ctx, d.home); probeErr != nil {
			err = probeErr
		} else if daemon != nil {
			err = errOwned
		} else {
			return true
		}
		return false
	})
	return turn, err
}

// lookAgain calls look for as long as that asks for it, up to lookTimes.
func lookAgain(ctx context.Context, look func() (again bool)) {
	for looked := 1; look() && looked < lookTimes; looked++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(lookInterval):
		}
	}
}

type measuredLog struct{ *embedded.Log }

func (l measuredLog) LogStats() catalog.LogStats { return catalog.LogStats(l.Stats()) }

func (d *directory) MakesOnWrite() bool { return true }

// CompactAdvice is empty, since an embedded log compacts on demand.
func (d *directory) CompactAdvice(string) string { return "" }

func (d *directory) Close() error {
	if d.lock == nil {
		return nil
	}
	return d.lock.Release()
}

func (d *directory) logDir(name string) string { return filepath.Join(d.root, logsDir, name) }

func (d *directory) queue(name string) dirlock.Queue {
	return dirlock.Queue{File: filepath.Join(d.root, turnsDir, name), Dir: d.logDir(name)}
}
