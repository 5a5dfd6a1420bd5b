package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/cmd/tabled/internal/shape"
	"github.com/tabled/tabled/internal/catalog"
	"github.com/tabled/tabled/internal/jsonl"
	"github.com/tabled/tabled/table"
)

func (a *app) lookupCommand() *cobra.Command {
	var isPrefix bool
	cmd := &cobra.Command{
		Use:   "lookup TABLE INDEX TERM",
		Short: "Print the rows that an index has under a term",
		Long: `Print the rows that an index has under a term, as JSON Lines, in the order of
terms and then keys. The index is one of --index, or of the daemon's.`,
		Example: `  tabled lookup users email alice@example.com --index email
  tabled lookup users city Ber --prefix --index city=address.city`,
		Args: argsOfUse,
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
			terms := catalog.OneTerm(args[2])
			if isPrefix {
				terms = table.Range{Prefix: args[2]}
			}
			return a.printEntries(jsonl.Matches(reader.ScanIndex(ctx, index, terms, "")), func() {})
		},
	}
	cmd.Flags().BoolVar(&isPrefix, "prefix", false, "match every term that starts with TERM")
	return cmd
}
