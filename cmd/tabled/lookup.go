package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/cmd/tabled/internal/shape"
	"github.com/tabled/tabled/internal/catalog"
	"github.com/tabled/tabled/internal/jsonl"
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
			// The flags are set from the environment only after this check.
			switch {
			case len(args) == 2 && os.Getenv(variableFor("prefix")) != "":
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
			has, err := a.catalog.Shape(ctx, name)
			if err != nil {
				return err
			}
			field := has[shape.IndexName(index)]
			if field == "" {
				return fmt.Errorf("%w: %q has no %.80q; give --index %.80[3]s=FIELD, to `tabled serve` if a daemon has the table", table.ErrNoIndex, name, index)
			}
			reader, status, err := a.loadWithStatus(ctx, name)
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
			return a.printEntries(jsonl.Matches(reader.ScanIndex(ctx, index, terms, "")), func() {})
		},
	}
	cmd.Flags().StringVar(&prefix, "prefix", "", "in place of TERM, every term that starts with `P`")
	return cmd
}
