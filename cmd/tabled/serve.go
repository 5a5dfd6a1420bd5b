package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/daemonfile"
	"github.com/tabled/tabled/internal/server"
)

// serveFlags are what `serve` takes beyond the flags of every command.
type serveFlags struct {
	config, logLevel, logFormat string
	access                      accessFlags
}

func (a *app) serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve [TABLE ...]",
		Short: "Serve tables over HTTP, with a console",
		Long: `Serve tables over HTTP, with a console at /, until interrupted.

The tables that are named are loaded at the start, and /readyz waits for them.
On a broker no others are served. In a directory all are, and a named one that
is missing is made.`,
		Example: `  tabled serve
  tabled --log kafka://localhost:9092 --state ./views serve users orders
  tabled serve --config tabled.toml`,
		// The config file has a say in where the tables are, so serve opens them itself.
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return flagsFromEnvironment(cmd.Flags()) },
		RunE: func(cmd *cobra.Command, names []string) error {
			tables, err := readServeConfig(f.config, cmd.Flags())
			if err != nil {
				return err
			}
			if err := refuseEmptyAccess(cmd.Flags()); err != nil {
				return err
			}
			// A table that sets its own format inherits the registry alone.
			given := slices.DeleteFunc(givenFlags(cmd.Flags()), func(name string) bool { return name == "registry" })
			if err := checkFormatFlags(a.shape.Format, given); err != nil {
				return err
			}
			for _, name := range names {
				if _, configured := tables[name]; !configured {
					tables[name] = tableConfig{}
				}
			}
			return a.serve(cmd.Context(), f, cmd.Flags().Changed("log"), tables)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.config, "config", "", "read flags, and each table's log and options, from a TOML `FILE`")
	flags.StringVar(&f.logLevel, "log-level", "info", "the least `LEVEL` of message to print: debug, info, warn or error")
	flags.StringVar(&f.logFormat, "log-format", "text", "the `FORMAT` of messages: text or json")
	f.access.register(flags)
	a.state.register(flags)
	a.shape.Register(flags)
	return cmd
}

func (f serveFlags) logger(to *os.File) (*slog.Logger, error) {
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

func (a *app) serve(ctx context.Context, f serveFlags, hasLog bool, tables map[string]tableConfig) error {
	logger, err := f.logger(a.stderr)
	if err != nil {
		return err
	}
	access, err := f.access.resolve()
	if err != nil {
		return err
	}
	served, err := a.openServed(hasLog, tables, logger)
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", access.address)
	if err != nil {
		return fmt.Errorf("%w; give another --listen, such as 127.0.0.1:0 for any free port", err)
	}
	defer listener.Close()

	cfg := server.Config{
		Catalog: a.catalog, Tables: served.names, OnlyNamed: served.onBroker,
		ReadTokens: access.readTokens, WriteTokens: access.writeTokens, ReadOnly: f.access.readOnly,
		Hosts: access.hosts, Version: version(), Logger: logger,
	}
	note := daemonfile.Daemon{URL: access.url(listener.Addr().(*net.TCPAddr))}
	if access.hasTokens() && served.directory != "" {
		// Whoever can read the note owns the files anyway. A token of its own
		// keeps the operator's off the disk.
		note.Token = rand.Text()
		cfg.WriteTokens = append(cfg.WriteTokens, note.Token)
	}
	if access.tls != nil {
		note.Certificate = access.tls.Certificates[0].Certificate[0]
	}
	if dir := served.directory; dir != "" {
		if err := daemonfile.Write(dir, note); err != nil {
			return err
		}
		defer func() {
			if err := daemonfile.Remove(dir); err != nil {
				logger.Warn("could not remove the daemon's note", "error", err)
			}
		}()
	}
	if !f.access.readOnly {
		served.makeMissing(ctx, a.catalog, logger)
	}

	s := server.New(cfg)
	defer s.Close()
	access.warn(logger)
	if _, err := fmt.Fprintln(output{a.stdout}, "serving on", note.URL); err != nil && !errors.Is(err, errOutputClosed) {
		return err
	}
	defer context.AfterFunc(ctx, func() { logger.Info("stopping", "cause", context.Cause(ctx)) })()
	return s.Serve(ctx, listener, access.tls)
}
