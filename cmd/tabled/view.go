package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/tabled/tabled/cmd/tabled/internal/shape"
	"github.com/tabled/tabled/internal/catalog"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// viewFlags say how tables are loaded.
type viewFlags struct {
	dir, memoryBudget string
	maxStaleness      time.Duration
	startOffline      bool
}

func (v *viewFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&v.dir, "state", "", "the `DIR` where views persist (default: in the log's directory, or temporary for a broker)")
	flags.StringVar(&v.memoryBudget, "memory-budget", "256MiB", "the `SIZE` of memory that a load may use before it sorts on disk")
	flags.BoolVar(&v.startOffline, "start-offline", false, "if the broker is out of reach, answer from --state, with a warning")
	flags.DurationVar(&v.maxStaleness, "max-staleness", 0, "fail a read if the view has not been current for `D`, such as 10m")
}

// view returns what the flags say of every table's view.
func (a *app) view() (catalog.View, error) {
	opts, err := table.OptionsFromMap(map[string]string{
		"dir":           a.views.dir,
		"memory-budget": a.views.memoryBudget,
		"max-staleness": a.views.maxStaleness.String(),
		"start-offline": strconv.FormatBool(a.views.startOffline),
	})
	if err != nil {
		return catalog.View{}, err
	}
	return a.shape.View(opts)
}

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
	// A daemon may have narrowed the table unawares.
	if status.Subset != nil && a.shape.Subset == "" {
		a.warn("this view of %q holds only the partitions %s", name, shape.PartitionsText(status.Subset))
	}
	for _, warning := range status.Warnings {
		switch warning.Code {
		case log.WarnKeysExpire, log.WarnRoutingUnknown, log.WarnMissedDeletes: // those that make an answer doubtful
			a.warn("%s", warning.Message)
		}
	}
	if status.TwoSources > 0 {
		a.warn("keys of %q with two sources: %d; such a row may be out of date, and a delete of it may not last; see `tabled doctor`", name, status.TwoSources)
	}
	return reader, status, nil
}

func (a *app) loadQuietly(ctx context.Context, name string) (catalog.Reader, table.Status, error) {
	if err := a.checkShape(ctx, name); err != nil {
		return nil, table.Status{}, err
	}
	reader, err := a.catalog.Reader(ctx, name)
	if err != nil {
		return nil, table.Status{}, err
	}
	stop := a.showProgress("loading "+printable(name), func() float64 {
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
	if err == nil && status.Mapping == "" {
		a.suggestFormat(ctx, name, reader)
	}
	return reader, status, err
}

func (a *app) warn(format string, args ...any) {
	_, _ = fmt.Fprintln(a.stderr, "tabled: warning:", printable(withoutCredentials(fmt.Sprintf(format, args...))))
}
