package backend

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	remote "github.com/tabled/tabled/internal/app/daemon/client"
	"github.com/tabled/tabled/internal/app/daemon/daemonfile"
	"github.com/tabled/tabled/internal/logio/dirlock"
	"github.com/tabled/tabled/log"
)

var daemonPattern = regexp.MustCompile(`^(?i:https?)://`)

// Connection is a command's way to its tables. It keeps the turn of each log and
// stored view that it uses, until it yields or is closed.
type Connection struct {
	catalog.Catalog

	directory string             // if the tables are in one
	daemon    *daemonfile.Daemon // if that has an owner
	local     *catalog.Local     // unless a daemon has the tables
	command   command
}

// command is what the logs of a [Connection] know of it.
type command struct {
	interrupted context.Context
	warn        func(message string)
	yielded     context.Context
	yield       context.CancelFunc
	firstTurn   atomic.Pointer[dirlock.Turn] // of the log that was opened last
}

// Connect returns the tables at where, which is a directory or the URL of a broker
// or a daemon. It goes through the daemon that owns a directory. ctx also bounds
// the compaction that may follow a write, whose failure goes to warn.
func Connect(ctx context.Context, where, localState string, opts catalog.Options, security Security, warn func(message string)) (_ *Connection, err error) {
	if err := security.check(); err != nil {
		return nil, err
	}
	c := &Connection{command: command{interrupted: ctx, warn: warn}}
	c.command.yielded, c.command.yield = context.WithCancel(context.Background())
	if where != "" && !urlPattern.MatchString(where) {
		c.directory = where
		if c.daemon, err = ownerOf(ctx, where); err != nil {
			return nil, err
		}
	}
	client := remote.Options{StartOffline: opts.Views.StartOffline, MaxStaleness: opts.Views.MaxStaleness}
	switch {
	case c.daemon != nil:
		where = c.daemon.URL
		introduce(&client, *c.daemon)
	case daemonPattern.MatchString(where):
		if err := security.secure(&client); err != nil {
			return nil, err
		}
	default:
		if c.local, err = open(ctx, where, localState, opts, security, &c.command); err != nil {
			return nil, err
		}
		c.Catalog = c.local
		return c, nil
	}
	if c.Catalog, err = remote.New(where, client); err != nil {
		return nil, fmt.Errorf("--log: %w", err)
	}
	return c, nil
}

// InDirectory reports whether the tables are in a directory, where a daemon may
// come and go.
func (c *Connection) InDirectory() bool { return c.directory != "" }

// ThroughDaemon reports whether a daemon has the tables.
func (c *Connection) ThroughDaemon() bool { return c.local == nil }

// Yield lets other commands in, for one that may go on for long. Its readers
// still work and follow the log. It is safe at any moment.
func (c *Connection) Yield() {
	if c.local != nil {
		c.local.Yield()
	}
	c.command.yield()
}

// Wanted reports whether another process waits for the log that was opened last.
func (c *Connection) Wanted() bool {
	turn := c.command.firstTurn.Load()
	return turn != nil && turn.Wanted()
}

// Moved reports whether a call failed, having stored nothing, because a daemon
// has taken the directory or left it. A new connection then finds the tables.
func (c *Connection) Moved(ctx context.Context, err error) (moved bool) {
	switch {
	case !c.InDirectory() || ctx.Err() != nil || errors.Is(err, log.ErrUnknownOutcome):
		return false
	case c.daemon == nil:
		return errors.Is(err, errOwned)
	case errors.Is(err, log.ErrUnavailable), errors.Is(err, log.ErrClosed), errors.Is(err, api.ErrUnauthorized):
		lookAgain(ctx, func() bool {
			now, err := ownerOf(ctx, c.directory)
			moved = err == nil && (now == nil || now.ID != c.daemon.ID)
			return err == nil && !moved
		})
	}
	return moved
}

// AwaitDaemon waits until ctx ends, or a daemon takes over a directory that the
// connection uses by itself. It then returns an error that counts as [Connection.Moved].
func (c *Connection) AwaitDaemon(ctx context.Context) error {
	var polls <-chan time.Time
	if c.InDirectory() && c.daemon == nil {
		polls = time.Tick(pollInterval)
	}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-polls:
		}
		if daemon, err := ownerOf(ctx, c.directory); err != nil {
			return err
		} else if daemon != nil {
			return errOwned
		}
	}
}
