package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tabled/tabled/internal/app/options"

	"github.com/tabled/tabled/internal/app/backend"
	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/table"
)

// served describes the catalog of a daemon.
type served struct {
	catalog.Routed
	names    []string
	views    map[string]catalog.View
	embedded []string // those of names that are in a directory
	onBroker bool     // the main log is
	// directory is the main log, unless that is on a broker.
	directory string
	where     string            // the main log
	ownLogs   map[string]string // of the tables that have one
}

// openServed takes each directory for this process, and touches no broker.
func openServed(ctx context.Context, common *options.Common, opts catalog.Options, tables map[string]TableConfig) (s served, err error) {
	if tables, err = byTableName(common.Where, tables); err != nil {
		return s, err
	}
	opts.Tables = map[string]catalog.View{}
	s = served{views: opts.Tables, where: common.Where, ownLogs: map[string]string{}, names: slices.Sorted(maps.Keys(tables)), onBroker: isURL(common.Where)}
	for _, name := range s.names {
		if err := catalog.CheckName(name); err != nil {
			return served{}, err
		}
		if tables[name].shape.Format.IsSet() && catalog.IsStateTable(name, opts.StateTable) {
			return served{}, catalog.ErrFormatOfState(name)
		}
		if opts.Tables[name], err = tables[name].viewOver(common, opts.Views); err != nil {
			return served{}, fmt.Errorf("[tables.%s]: %w", name, err)
		}
	}

	s.ByName = map[string]catalog.Catalog{}
	if s.Main, err = backend.Own(ctx, s.where, common.LocalState, opts, common.Security); err != nil {
		return served{}, err
	}
	defer func(opened catalog.Routed) {
		if err != nil {
			err = errors.Join(err, opened.Close())
		}
	}(s.Routed)
	if s.onBroker && len(s.names) == 0 {
		return served{}, errors.New("on a broker, only the tables that are named are served; name them, as in `tabled serve users orders`")
	}
	directories := map[string]catalog.Catalog{} // one process locks a directory once
	if !s.onBroker {
		s.directory, directories[absolute(s.where)] = s.where, s.Main
	}
	for _, name := range s.names {
		c := tables[name]
		if c.where == "" && !s.onBroker || c.where != "" && !isURL(c.where) {
			s.embedded = append(s.embedded, name)
		}
		if c.where == "" {
			continue
		}
		s.ownLogs[name] = c.where
		home := directories[absolute(c.where)]
		if home == nil {
			own := opts
			own.Views.StartOffline = opts.Tables[name].StartOffline
			if home, err = backend.Own(ctx, c.where, "", own, c.security); err != nil {
				return served{}, fmt.Errorf("[tables.%s]: %w", name, err)
			}
		}
		if s.ByName[name] = home; !isURL(c.where) {
			directories[absolute(c.where)] = home
		}
	}
	return s, nil
}

// byTableName returns tables under the names that requests are matched with.
func byTableName(where string, tables map[string]TableConfig) (map[string]TableConfig, error) {
	named := map[string]TableConfig{}
	for written, c := range tables {
		name := backend.TableName(cmp.Or(c.where, where), written)
		if _, twice := named[name]; twice {
			return nil, fmt.Errorf("the table %q is named twice, in two spellings; keep one", name)
		}
		named[name] = c
	}
	return named, nil
}

// tableName returns the name under which the daemon has a table.
func (s served) tableName(written string) string {
	for name, where := range s.ownLogs {
		if backend.TableName(where, written) == name {
			return name
		}
	}
	return backend.TableName(s.where, written)
}

// viewOver returns the daemon's options, with the table's own in their place.
func (c TableConfig) viewOver(daemon *options.Common, shared catalog.View) (catalog.View, error) {
	settings := daemon.ViewSettings()
	maps.Copy(settings, c.view)
	opts, err := table.OptionsFromMap(settings)
	if err != nil {
		return catalog.View{}, err
	}
	// A table that has a size of its own leaves the pool.
	if opts.Logger = shared.Logger; opts.MemoryBudget == 0 && opts.CacheBytes == 0 {
		opts.Pool = shared.Pool
	} else if opts.MemoryBudget == 0 {
		opts.MemoryBudget = daemon.Budget
	}
	own, err := c.shapeOver(daemon.Shape)
	if err != nil {
		return catalog.View{}, err
	}
	return own.View(opts)
}

// makeMissing makes the named embedded tables, as their first write would.
// Otherwise a new daemon would not be ready to take that write.
func (s served) makeMissing(ctx context.Context, logger *slog.Logger) {
	for _, name := range s.embedded {
		// Any other error comes again from the table's load, which reports it.
		if s.Create(ctx, name, catalog.CreateOptions{}) == nil {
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
