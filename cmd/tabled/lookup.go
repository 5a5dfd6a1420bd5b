package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/app/terminal"
	"github.com/tabled/tabled/internal/logio/backoff"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/internal/app/shape"
	"github.com/tabled/tabled/table"
)

func (a *app) lookupCommand() *cobra.Command {
	var prefix string
	cmd := &cobra.Command{
		Use:   "lookup TABLE INDEX TERM",
		Short: "Print the rows that an index has under a term",
		Long: `Print the rows that an index has under a term, as JSON Lines, in the order of
terms and then keys. The index is one of --index, or of the daemon's.`,
		Example: `  tabled lookup users email alice@example.com --index email
  tabled lookup users city --prefix Ber --index city=address.city`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case !cmd.Flags().Changed("prefix"):
				return argsOfUse(cmd, args)
			case len(args) != 2:
				return errors.New("--prefix takes the place of TERM\nusage: tabled lookup TABLE INDEX --prefix P [flags]")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, name, index := cmd.Context(), args[0], args[1]
			// A load may take long, and would not make the index.
			has, err := a.tables.Shape(ctx, name)
			if err != nil {
				return err
			}
			field := has[shape.IndexName(index)]
			if field == "" {
				return errNoIndex(name, index)
			}
			reader, status, err := a.loadIndex(ctx, name, index)
			if err != nil {
				return err
			}
			for _, x := range status.Indexes {
				if x.Name == index && x.Entries == 0 && status.Rows > x.Skipped {
					a.warn("the index %q is empty, since no row has the field %q", index, field)
				}
				if x.Name == index && x.Skipped > 0 {
					a.warn("the index %q has skipped %d of %d rows, which no lookup finds: they are unreadable or not JSON, or the field is an object or too large", index, x.Skipped, status.Rows)
				}
			}
			terms := table.Range{Prefix: prefix}
			if len(args) > 2 {
				terms = catalog.OneTerm(args[2])
			}
			return a.printEntries(jsonl.Matches(reader.ScanIndex(ctx, index, terms, "")), jsonl.Entry.Append)
		},
	}
	cmd.Flags().StringVar(&prefix, "prefix", "", "in place of TERM, every term that starts with `P`")
	return cmd
}

// loadIndex is loadWithStatus that also waits until an index, if one is named, is whole.
func (a *app) loadIndex(ctx context.Context, name, index string) (catalog.Reader, table.Status, error) {
	reader, status, err := a.loadWithStatus(ctx, name)
	if err == nil {
		status, err = a.awaitIndex(ctx, reader, status, index)
	}
	return reader, status, err
}

// awaitIndex returns the status once an index is no longer being built.
func (a *app) awaitIndex(ctx context.Context, reader catalog.Reader, status table.Status, index string) (_ table.Status, err error) {
	defer terminal.ShowProgress(a.stderr, "building the index "+index, nil)()
	building := func(x table.IndexStatus) bool { return x.Name == index && x.Building }
	for pause := (backoff.Backoff{Min: 10 * time.Millisecond, Max: time.Second}); err == nil && status.State != table.StateFailed && slices.ContainsFunc(status.Indexes, building); {
		if err = backoff.Sleep(ctx, pause.Next()); err == nil {
			status, err = reader.Status(ctx)
		}
	}
	return status, err
}

func errNoIndex(name, index string) error {
	return fmt.Errorf("%w: %q has no %.80q; give --index %.80[3]s=FIELD, to `tabled serve` if a daemon has the table", table.ErrNoIndex, name, index)
}
