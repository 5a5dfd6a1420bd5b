package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/pflag"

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

func (v *viewFlags) options() (table.Options, error) {
	return table.OptionsFromMap(map[string]string{
		"dir":           v.dir,
		"memory-budget": v.memoryBudget,
		"max-staleness": v.maxStaleness.String(),
		"start-offline": strconv.FormatBool(v.startOffline),
	})
}

// load returns a table once it holds all that was written before the call, and
// warns if its answers may not be what the caller expects.
func (a *app) load(ctx context.Context, name string) (catalog.Reader, error) {
	reader, status, err := a.loadQuietly(ctx, name)
	if err != nil {
		return nil, err
	}
	if status.State == table.StateStale {
		a.warn("%q is as of %s, and may be out of date: %s", name, status.AsOf.Format(time.RFC3339), status.Error)
	}
	for _, warning := range status.Warnings {
		if warning.Code == log.WarnKeysExpire {
			a.warn("%s", warning.Message)
		}
	}
	if status.TwoSources > 0 {
		a.warn("%d keys of %q have two sources, so a delete of one may not last", status.TwoSources, name)
	}
	return reader, nil
}

func (a *app) loadQuietly(ctx context.Context, name string) (catalog.Reader, table.Status, error) {
	reader, err := a.catalog.Reader(ctx, name)
	if err != nil {
		return nil, table.Status{}, err
	}
	defer a.showProgress("loading "+printable(name), func() float64 {
		status, err := reader.Status(ctx)
		if err != nil {
			return 0
		}
		return status.Progress
	})()
	if err := reader.Ready(ctx); err != nil {
		return nil, table.Status{}, err
	}
	status, err := reader.Status(ctx)
	return reader, status, err
}

func (a *app) warn(format string, args ...any) {
	_, _ = fmt.Fprintln(a.stderr, "tabled: warning:", printable(withoutCredentials(fmt.Sprintf(format, args...))))
}
