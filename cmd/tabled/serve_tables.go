package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tabled/tabled/cmd/tabled/internal/backend"
	"github.com/tabled/tabled/cmd/tabled/internal/shape"
	"github.com/tabled/tabled/internal/catalog"
	"github.com/tabled/tabled/internal/daemonfile"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// served describes the catalog of a daemon.
type served struct {
	names    []string
	embedded []string // those of names that are in a directory
	onBroker bool     // the main log is
	// directory is the main log, unless that is on a broker.
	directory string
}

// openServed sets a.catalog. It takes each directory for this process, and
// touches no broker.
func (a *app) openServed(hasLog bool, tables map[string]tableConfig, logger *slog.Logger) (s served, err error) {
	if !hasLog {
		if a.where, err = backend.Default(a.security); err != nil {
			return served{}, err
		}
	}
	opts := catalog.Options{StateTable: a.state.table, Tables: map[string]catalog.View{}}
	if opts.Views, err = a.view(); err != nil {
		return served{}, err
	}
	opts.Views.Logger = logger
	s.names, s.onBroker = slices.Sorted(maps.Keys(tables)), isURL(a.where)
	for _, name := range s.names {
		if err := catalog.CheckName(name); err != nil {
			return served{}, err
		}
		if opts.Tables[name], err = tables[name].options(opts.Views, a.shape); err != nil {
			return served{}, fmt.Errorf("[tables.%s]: %w", name, err)
		}
	}

	routed := catalog.Routed{ByName: map[string]catalog.Catalog{}}
	if routed.Main, err = openOwned(a.where, a.state.localDir, opts, a.security); err != nil {
		return served{}, err
	}
	a.catalog = routed
	if s.onBroker && len(s.names) == 0 {
		return served{}, errors.New("on a broker, only the tables that are named are served; name them, as in `tabled serve users orders`")
	}
	directories := map[string]catalog.Catalog{} // one process locks a directory once
	if !s.onBroker {
		s.directory, directories[absolute(a.where)] = a.where, routed.Main
	}
	for _, name := range s.names {
		c := tables[name]
		if c.where == "" && !s.onBroker || c.where != "" && !isURL(c.where) {
			s.embedded = append(s.embedded, name)
		}
		if c.where == "" {
			continue
		}
		home := directories[absolute(c.where)]
		if home == nil {
			own := opts
			own.Views.StartOffline = opts.Tables[name].StartOffline
			if home, err = openOwned(c.where, "", own, c.security); err != nil {
				return served{}, fmt.Errorf("[tables.%s]: %w", name, err)
			}
		}
		if routed.ByName[name] = home; !isURL(c.where) {
			directories[absolute(c.where)] = home
		}
	}
	return s, nil
}

// options returns the daemon's, with the table's own in their place.
func (c tableConfig) options(daemon catalog.View, daemonShape shape.Flags) (catalog.View, error) {
	settings := map[string]string{
		"memory-budget": fmt.Sprint(daemon.MemoryBudget),
		"max-staleness": daemon.MaxStaleness.String(),
		"start-offline": fmt.Sprint(daemon.StartOffline),
	}
	maps.Copy(settings, c.view)
	opts, err := table.OptionsFromMap(settings)
	if err != nil {
		return catalog.View{}, err
	}
	opts.Logger = daemon.Logger
	own, err := c.shapeOver(daemonShape)
	if err != nil {
		return catalog.View{}, err
	}
	return own.View(opts)
}

// openOwned locks a directory at once, so that commands go through the daemon
// from the start, and removes the note of a daemon that was killed.
func openOwned(where, localState string, opts catalog.Options, security backend.Security) (catalog.Catalog, error) {
	tables, err := backend.Own(where, localState, opts, security)
	if err != nil || isURL(where) {
		return tables, err
	}
	if err := daemonfile.Remove(where); err != nil {
		return nil, errors.Join(err, tables.Close())
	}
	return tables, nil
}

// makeMissing makes the named embedded tables, as their first write would.
// Otherwise a new daemon would not be ready to take that write.
func (s served) makeMissing(ctx context.Context, tables catalog.Catalog, logger *slog.Logger) {
	for _, name := range s.embedded {
		// Any other error comes again from the table's load, which reports it.
		if tables.Create(ctx, name, log.CreateOptions{}) == nil {
			logger.Info("made an empty table", "table", name)
		}
	}
}

func isURL(where string) bool { return strings.Contains(where, "://") }

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}
