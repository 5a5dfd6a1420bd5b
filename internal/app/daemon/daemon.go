// Package daemon assembles the process that `tabled serve` runs: it reads the config
// file, opens the tables, and serves them until it is told to stop.
//
// The packages below it are its fronts, and what a client needs to reach one.
package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/tabled/tabled/internal/app/backend"
	"github.com/tabled/tabled/internal/app/daemon/daemonfile"
	"github.com/tabled/tabled/internal/app/options"

	server "github.com/tabled/tabled/internal/app/daemon/http"
)

// Flags are what the daemon takes beyond [options.Common].
type Flags struct {
	config, logLevel, logFormat string
	access                      accessFlags
	snapshots                   snapshotFlags
	fleet                       fleetFlags
}

// Register adds the flags that fill f.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.StringVar(&f.config, "config", "", "read flags, and each table's log and options, from a TOML `FILE`")
	flags.StringVar(&f.logLevel, "log-level", "info", "the least `LEVEL` of message to print: debug, info, warn or error")
	flags.StringVar(&f.logFormat, "log-format", "text", "the `FORMAT` of messages: text or json")
	f.access.register(flags)
	f.snapshots.register(flags)
	f.fleet.register(flags)
}

// Config is what [Run] works with.
type Config struct {
	Flags  *Flags
	Common *options.Common
	// FlagSet has filled those two. The config file sets the flags that are not yet set.
	FlagSet *pflag.FlagSet
	// Tables are those that the command line names.
	Tables  []string
	Version string
	// Messages takes the log. Announce is called once for each address that is listened on.
	Messages io.Writer
	Announce func(url string) error
}

func (f *Flags) logger(to io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(f.logLevel)) != nil {
		return nil, fmt.Errorf("--log-level is %.40q; give debug, info, warn or error", f.logLevel)
	}
	switch opts := (&slog.HandlerOptions{Level: level}); f.logFormat {
	case "text":
		return slog.New(slog.NewTextHandler(to, opts)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(to, opts)), nil
	}
	return nil, fmt.Errorf("--log-format is %.40q; give text or json", f.logFormat)
}

// tables reads the config file, and checks the flags that it may have set.
func (c Config) tables() (map[string]TableConfig, error) {
	tables, err := readConfig(c.Flags.config, c.FlagSet)
	if err != nil {
		return nil, err
	}
	for _, name := range c.Tables {
		if _, configured := tables[name]; !configured {
			tables[name] = TableConfig{}
		}
	}
	// A table that sets its own format inherits the registry alone.
	given := slices.DeleteFunc(options.Given(c.FlagSet), func(name string) bool { return name == "registry" })
	return tables, cmp.Or(refuseEmptyAccess(c.FlagSet), c.Common.Shape.Format.CheckGiven(given))
}

// Run serves until ctx ends.
func Run(ctx context.Context, c Config) (err error) {
	tables, err := c.tables()
	if err != nil {
		return err
	}
	f := c.Flags
	logger, err := f.logger(c.Messages)
	if err != nil {
		return err
	}
	access, err := f.access.resolve()
	if err != nil {
		return err
	}
	member, err := f.fleet.resolve(c.FlagSet, access)
	if err != nil {
		return err
	}
	opts, err := c.Common.Resolve(c.FlagSet)
	if err != nil {
		return err
	}
	opts.Views.Logger, opts.Sweep = logger, !f.access.readOnly
	if opts.Snapshots, err = f.snapshots.resolve(c.FlagSet); err != nil {
		return err
	}
	opts.Sharded = member.Hosts != nil
	served, err := openServed(ctx, c.Common, opts, tables)
	if err != nil {
		return err
	}
	closeTables := served.Close
	defer func() { err = cmp.Or(err, closeTables()) }()
	listener, err := net.ListenTCP("tcp", access.address)
	if err != nil {
		return fmt.Errorf("%w; give another --listen, such as 127.0.0.1:0 for any free port", err)
	}
	defer listener.Close()
	redisFront, err := f.access.listenForRedis(access)
	if err != nil {
		return err
	}
	defer redisFront.close()

	cfg := server.Config{
		TableName: served.tableName,
		Catalog:   served.Routed, Tables: served.names, OnlyNamed: served.onBroker,
		ReadTokens: access.readTokens, WriteTokens: access.writeTokens, ReadOnly: f.access.readOnly,
		Hosts: access.hosts, Version: c.Version, Logger: logger, Snapshots: opts.Snapshots.To,
		Loaded: giveMemoryBack,
	}
	if opts.Sharded {
		joined, err := member.join(served, &cfg)
		if err != nil {
			return err
		}
		closeTables = joined.Close
	}
	note := daemonfile.Daemon{ID: rand.Text(), URL: access.url(listener.Addr().(*net.TCPAddr))}
	if access.hasTokens() && served.directory != "" {
		// Whoever can read the note owns the files anyway. A token of its own
		// keeps the operator's off the disk.
		note.Token = rand.Text()
		cfg.WriteTokens = append(cfg.WriteTokens, note.Token)
	}
	if access.tls != nil {
		note.Certificate = access.tls.Certificates[0].Certificate[0]
	}
	serving := ctx
	if dir := served.directory; dir != "" {
		if err := daemonfile.Write(dir, note); err != nil {
			return err
		}
		serving, closeTables = withdrawFirst(ctx, dir, served.Close, logger)
	}
	if !f.access.readOnly {
		served.makeMissing(ctx, logger)
	}

	s := server.New(cfg)
	defer s.Close()
	access.warn(logger)
	if err := c.Announce(note.URL); err != nil {
		return err
	}
	stopRedis, err := redisFront.start(serving, cfg, c.Announce)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, stopRedis()) }()
	defer context.AfterFunc(ctx, func() { logger.Info("stopping", "cause", context.Cause(ctx)) })()
	return s.Serve(serving, access.sparing(listener, httpRefusal(), logger), access.tls)
}

// giveMemoryBack returns what the loads took, which would otherwise take minutes.
func giveMemoryBack() {
	runtime.GC() // pooled buffers outlast one collection
	debug.FreeOSMemory()
}

// withdrawTimeout keeps a command that was suspended from holding up a stop.
const withdrawTimeout = 5 * time.Second

// withdrawFirst returns a context that ends after ctx, once the daemon's note is
// gone. A command that the daemon turns away can thus tell why. It then waits for
// finish, which closes the tables.
func withdrawFirst(ctx context.Context, dir string, closeTables func() error, logger *slog.Logger) (_ context.Context, finish func() error) {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	withdraw := sync.OnceValue(func() (done func()) {
		defer stop()
		ctx, cancel := context.WithTimeout(serving, withdrawTimeout)
		defer cancel()
		done, err := backend.Withdraw(ctx, dir)
		if err != nil {
			logger.Warn("could not withdraw the daemon's note", "error", err)
		}
		return done
	})
	forget := context.AfterFunc(ctx, func() { withdraw() })
	return serving, func() error {
		forget()
		defer withdraw()()
		return closeTables()
	}
}
