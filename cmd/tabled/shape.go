package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tabled/tabled/cmd/tabled/internal/shape"
	"github.com/tabled/tabled/internal/catalog"
	"github.com/tabled/tabled/internal/sniff"
)

// reading gives a command the flags of a view's shape.
func (a *app) reading(cmd *cobra.Command) *cobra.Command {
	a.shape.Register(cmd.Flags())
	cmd.Flags().DurationVar(&a.stallTimeout, "stall-timeout", 30*time.Second, "fail a load that has been stuck for `D`, as when a schema registry is down; 0 waits for ever")
	return cmd
}

// writing lets a command take a format, only to refuse the write. Otherwise
// TABLED_FORMAT would let it put plain values into a formatted table.
func (a *app) writing(cmd *cobra.Command) *cobra.Command {
	flags := pflag.NewFlagSet("format", pflag.ContinueOnError)
	a.shape.Format.Register(flags)
	for _, name := range []string{"format", "registry"} {
		flags.Lookup(name).Hidden = true
		cmd.Flags().AddFlag(flags.Lookup(name))
	}
	return cmd
}

// checkFormatFlags refuses the options of a format that are given in vain.
func checkFormatFlags(f shape.Format, given []string) error {
	if !f.IsSet() && slices.ContainsFunc(given, shape.NeedsFormat) {
		return errors.New("a format's option is given, and no format; give --format debezium or --format registry")
	}
	return nil
}

// checkShape fails if a daemon has the table in another shape than was asked for.
func (a *app) checkShape(ctx context.Context, name string) error {
	if a.shape.IsZero() {
		return nil
	}
	has, err := a.catalog.Shape(ctx, name)
	if err != nil {
		return err
	}
	return a.shape.Check(name, has)
}

func (a *app) writer(ctx context.Context, name string) (catalog.Writer, error) {
	if err := a.checkShape(ctx, name); err != nil {
		return nil, err
	}
	return a.catalog.Writer(ctx, name)
}

const sniffedRows = 5

// suggestFormat warns if most of a plain table's first rows look like a format's.
func (a *app) suggestFormat(ctx context.Context, name string, reader catalog.Reader) {
	if a.shape.Format.Name != "" { // it is "none"
		return
	}
	rows, _ := reader.First(ctx, sniffedRows) // the read itself will tell what is wrong
	votes, needsRegistry := map[string]int{}, false
	for _, row := range rows {
		votes[sniff.Format([]byte(row.Key), row.Value, row.Headers)]++
		needsRegistry = needsRegistry || sniff.NeedsRegistry([]byte(row.Key), row.Value, row.Headers)
	}
	var what, flags string
	switch {
	case 2*votes[""] >= len(rows):
		return
	case votes[sniff.Debezium] == 0:
		what, flags = "a schema registry's records", "--format registry --registry URL (--format debezium if they are change events)"
	case needsRegistry:
		what, flags = "Debezium's change events", "--format debezium --registry URL"
	default:
		what, flags = "Debezium's change events", "--format debezium"
	}
	a.warn("%q seems to hold %s, so its keys and values are not those of the rows; give %s, to `tabled serve` if a daemon has the table, or --format none to read it as it is", name, what, flags)
}
