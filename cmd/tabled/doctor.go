package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	var (
		opts   doctor.Options
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "doctor TABLE",
		Short: "Explain what endangers a table, and the cure",
		Long: `doctor reads a table's settings and its whole log, and explains what endangers
it: no compaction, retention that deletes live keys, short tombstone retention,
a hanging transaction, records with no key, keys with two sources, a backlog
of superseded records, and what goes wrong in Debezium's topics.

It changes nothing unless asked. The exit status is 0 whatever it finds.`,
		Example: `  tabled doctor users
  tabled doctor users --json
  tabled doctor users --delete-older-sources`,
		Args: argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.checkShape(cmd.Context(), args[0]); err != nil {
				return err
			}
			report, err := a.catalog.Doctor(cmd.Context(), args[0], opts)
			if err != nil {
				return err
			}
			if asJSON {
				return a.printJSON(report)
			}
			return a.printLine(printable(describeReport(report, opts)))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&opts.DeleteOlderSources, "delete-older-sources", false, "delete a key that is in several partitions from all but the one that wins")
	a.shape.Format.Register(cmd.Flags())
	return cmd
}

func describeReport(report doctor.Report, opts doctor.Options) string {
	var text strings.Builder
	fmt.Fprintf(&text, "table    %s\nrows     %d\nrecords  %d\n", report.Table, report.Rows, report.Records)
	if opts.DeleteOlderSources {
		fmt.Fprintf(&text, "\nOlder sources deleted: %d\n", report.DeletedSources)
	}
	if len(report.Findings) == 0 {
		text.WriteString("\nFound nothing that endangers this table.\n")
	}
	indent := strings.NewReplacer("\n", "\n  ")
	for _, f := range report.Findings {
		fmt.Fprintf(&text, "\n%s: %s\n  %s\n  Cure: %s\n", f.Severity, f.Code, indent.Replace(f.Problem), indent.Replace(f.Cure))
	}
	return strings.TrimSuffix(text.String(), "\n")
}
