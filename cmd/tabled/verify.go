package main

import (
	"errors"
	"fmt"

	"github.com/tabled/tabled/internal/app/terminal"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

var errDiffers = errors.New("the view differs from the log")

func (a *app) verifyCommand() *cobra.Command {
	var (
		opts   table.VerifyOptions
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "verify TABLE",
		Short: "Compare the stored view with the log",
		Long: `Read the whole log, compare it with the stored view at one position, and list the
keys that differ. Writes may go on meanwhile. The exit status is 1 if any differs.

A log that is not compacted and has lost its start is an error. With
--allow-partial, the view is compared with what remains, so its older rows differ.`,
		Example: "  tabled verify users\n  tabled --log kafka://localhost:9092 --state ./views verify users --json",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			if opts.AllowPartial = a.AllowPartial; opts.Limit < 1 || opts.Limit > api.MaxDifferences {
				return fmt.Errorf("--limit is %d; give 1 to %d", opts.Limit, api.MaxDifferences)
			}
			if !a.tables.InDirectory() && !a.tables.ThroughDaemon() && a.Dir == "" {
				a.warn("without --state there is no stored view, so one is loaded to be compared")
			}
			reader, err := a.load(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			a.tables.Yield()
			stop := terminal.ShowProgress(a.stderr, "verifying "+args[0], nil)
			result, err := reader.Verify(cmd.Context(), opts)
			if stop(); err != nil {
				return err
			}
			if asJSON {
				err = a.printJSON(api.VerificationOf(result))
			} else {
				err = a.printLine(describeVerification(result))
			}
			if result.Differing > 0 {
				return fmt.Errorf("%w in %d of the keys of %q", errDiffers, result.Differing, args[0])
			}
			return err
		},
	}
	cmd.Flags().IntVar(&opts.Limit, "limit", 1000, "list at most `N` keys")
	jsonFlag(cmd, &asJSON, "print JSON")
	return cmd
}

func describeVerification(v table.Verification) string {
	version := func(id *log.EventID) string {
		if id == nil {
			return "absent"
		}
		return id.String()
	}
	text := fmt.Appendf(nil, "position   %v\nrows       %d\ndiffering  %d", v.Position, v.Rows, v.Differing)
	for _, d := range v.Differences {
		text = fmt.Appendf(text, "\n%q: %s in the view, %s in the log", d.Key, version(d.View), version(d.Log))
	}
	return string(text)
}
