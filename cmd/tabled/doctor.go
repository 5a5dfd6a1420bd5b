package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tabled/tabled/internal/app/options"
	"github.com/tabled/tabled/internal/app/terminal"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/app/doctor"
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
of superseded records, and what goes wrong in Debezium's topics. If the
table needs flags to be read, it prints the command that has them.

It changes nothing unless asked. The exit status is 0 whatever it finds.`,
		Example: `  tabled doctor users
  tabled doctor users --json
  tabled doctor users --delete-older-sources`,
		Args: argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.checkShape(cmd.Context(), args[0]); err != nil {
				return err
			}
			report, err := a.tables.Doctor(cmd.Context(), args[0], opts)
			if err != nil {
				return err
			}
			if report.ReadFlags = a.Shape.Format.FillIn(report.ReadFlags); asJSON {
				return a.printJSON(report)
			}
			return a.printLine(terminal.Printable(describeReport(report, opts) + a.describeRead(report)))
		},
	}
	jsonFlag(cmd, &asJSON, "print JSON")
	cmd.Flags().BoolVar(&opts.DeleteOlderSources, "delete-older-sources", false, "delete a key that is in several partitions from all but the one that wins")
	cmd.Flags().BoolVar(&opts.KeepRawLog, "keep-raw-log", false, "give a Pulsar topic the policies of a new table, which keeps its raw log for ever")
	options.Settings(cmd.Flags(), a.Shape.Format.Register)
	return cmd
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// describeRead gives the command that reads a table which needs flags, for a shell.
func (a *app) describeRead(report doctor.Report) string {
	if len(report.ReadFlags) == 0 {
		return ""
	}
	words := []string{"tabled"}
	if slices.Contains(a.typed, "log") {
		words = append(words, "--log", withoutCredentials(a.Where))
	}
	words = append(append(words, "scan", report.Table), report.ReadFlags...)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return "\n\nRead it with:\n  " + strings.Join(words, " ")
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
