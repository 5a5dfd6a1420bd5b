package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tabled/tabled/internal/app/terminal"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/shape"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// load returns a table once it holds all that was written before the call, and
// warns if its answers may not be what the caller expects.
func (a *app) load(ctx context.Context, name string) (catalog.Reader, error) {
	reader, _, err := a.loadWithStatus(ctx, name)
	return reader, err
}

func (a *app) loadWithStatus(ctx context.Context, name string) (catalog.Reader, table.Status, error) {
	reader, status, err := a.loadQuietly(ctx, name)
	if err != nil {
		return nil, status, err
	}
	if status.State == table.StateStale {
		a.warn("%q is as of %s, and may be out of date: %s", name, status.AsOf.Format(time.RFC3339), status.Error)
	}
	if strings.HasPrefix(status.Seed, "not seeded") && !a.tables.ThroughDaemon() {
		a.warn("%q was %s", name, status.Seed)
	}
	// A daemon or a variable may have narrowed the table unawares.
	if status.Subset != nil && !slices.Contains(a.typed, "subset") {
		a.warn("this view of %q holds only the partitions %s", name, shape.PartitionsText(status.Subset))
	}
	for _, warning := range status.Warnings {
		switch warning.Code {
		case log.WarnKeysExpire, log.WarnPartial, log.WarnRoutingUnknown, log.WarnMissedDeletes: // those that make an answer doubtful
			a.warn("%s", warning.Message)
		}
	}
	if status.TwoSources > 0 {
		a.warn("keys of %q with two sources: %d; the record with the later time wins, and another program's delete of such a key may not last; see `tabled doctor`", name, status.TwoSources)
	}
	return reader, status, nil
}

func (a *app) loadQuietly(ctx context.Context, name string) (catalog.Reader, table.Status, error) {
	if err := a.checkShape(ctx, name); err != nil {
		return nil, table.Status{}, err
	}
	reader, err := a.tables.Reader(ctx, name)
	if err != nil {
		return nil, table.Status{}, err
	}
	stop := terminal.ShowProgress(a.stderr, "loading "+name, func() float64 {
		status, err := reader.Status(ctx)
		if err != nil {
			return 0
		}
		return status.Progress
	})
	err = a.awaitReady(ctx, reader)
	if stop(); err != nil {
		return nil, table.Status{}, err
	}
	status, err := reader.Status(ctx)
	// The build of an index would end with this process, and start again in the next.
	for _, index := range status.Indexes {
		if err == nil && index.Building && !a.tables.ThroughDaemon() {
			status, err = a.awaitIndex(ctx, reader, status, index.Name)
		}
	}
	if err == nil && status.Mapping == "" && a.Shape.Format.Name == "" {
		rows, _ := reader.First(ctx, shape.SuggestRows) // the read itself will tell what is wrong
		if suggestion := shape.Suggest(name, rows); suggestion != "" {
			a.warnOf(suggestion)
		}
	}
	return reader, status, err
}

func (a *app) awaitReady(ctx context.Context, reader catalog.Reader) error {
	return catalog.AwaitReady(ctx, reader, a.stallTimeout, func(format string, args ...any) {
		if a.tables.Yield(); terminal.Is(a.stderr) {
			_, _ = fmt.Fprintln(a.stderr) // past the progress bar
		}
		a.warn(format, args...)
	})
}

func (a *app) warn(format string, args ...any) {
	_, _ = fmt.Fprintln(a.stderr, "tabled: warning:", terminal.Printable(withoutCredentials(fmt.Sprintf(format, args...))))
}

func (a *app) warnOf(message string) { a.warn("%s", message) }
