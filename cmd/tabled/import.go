package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/tabled/tabled/internal/app/terminal"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/rowio"
)

type importFlags struct {
	columns rowio.Columns
	dryRun  bool
}

func (a *app) importCommand() *cobra.Command {
	var flags importFlags
	cmd := &cobra.Command{
		Use:   "import TABLE FILE|-",
		Short: "Write the records of a JSON Lines, CSV, TSV or kcat -J file, and print the position",
		Long: `Write each record of FILE, or of standard input for -, to a table.

JSON Lines, as export prints them:

  {"key":"a","value":"1"}                       sets a key
  {"key":"b","value":null}                      deletes one
  {"key_base64":"/w==","value_base64":"AP8="}   carries any bytes

A line may have a time and headers too. A dump of kcat -J keeps its bytes, deletes,
headers and times. It is read to its end first, and each key's winning record is
written.

A file is CSV or TSV if it is named so, or if a column flag is given. It needs a
header. With the columns key and value, each row sets one to the other. With any
others, the value is the row as a JSON object of strings, named in lower case.

A bad line stops the import. The lines before it are written, and none after;
of a dump, none at all.`,
		Example: `  tabled import users users.jsonl
  tabled import users users.csv --key-column id --dry-run
  kcat -C -b localhost:9092 -t users -e -J | tabled import users -
  tabled export users | tabled --log kafka://localhost:9092 import users -`,
		Args: argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := catalog.CheckName(args[0]); err != nil {
				return err
			}
			if args[1] == "-" {
				return a.importFrom(cmd.Context(), args[0], "standard input", a.stdin, flags)
			}
			file, err := os.Open(args[1])
			if err != nil {
				return err
			}
			defer file.Close()
			return a.importFrom(cmd.Context(), args[0], args[1], file, flags)
		},
	}
	cmd.Flags().StringVar(&flags.columns.Key, "key-column", "", `the `+"`NAME`"+` of the column that is the key (default "key")`)
	cmd.Flags().StringVar(&flags.columns.Value, "value-column", "", "the `NAME` of the column that is the value")
	cmd.Flags().StringSliceVar(&flags.columns.JSON, "json-columns", nil, "make the value a JSON object of the columns `A,B`, spelled as given")
	cmd.Flags().BoolVar(&flags.dryRun, "dry-run", false, "check the file and list its bad lines, but write nothing")
	return cmd
}

func (a *app) importFrom(ctx context.Context, name, source string, file *os.File, flags importFlags) error {
	a.irrevocable = true
	input := &rowio.MeteredReader{Reader: file}
	var done func() float64
	if size, ok := regularSize(file); ok {
		done = func() float64 { return float64(input.Bytes.Load()) / float64(max(size, 1)) }
	} else {
		pipe := rowio.Interruptible(ctx, file)
		defer pipe.Close()
		input.Reader = pipe
	}
	rows, err := rowio.Open(ctx, input, source, flags.columns, a.Budget)
	if err != nil {
		return fmt.Errorf("%s: %w\nnothing was written", source, err)
	}
	defer rows.Close()
	defer func() {
		for _, warning := range rows.Warnings() {
			a.warn("%s: %s", source, warning)
		}
	}()
	if flags.dryRun {
		return a.dryRun(ctx, source, rows, done)
	}

	// A file that is bad from its first line must not leave a new table behind.
	stop := terminal.ShowProgress(a.stderr, "reading "+source, done)
	first, readErr := rows.Next()
	if stop(); readErr != nil && ctx.Err() != nil {
		readErr = errInterrupted
	}
	if readErr != nil && !errors.Is(readErr, io.EOF) {
		return fmt.Errorf("%s: %w\nnothing was written", source, readErr)
	}
	pipeline, err := a.tables.Pipeline(ctx, name, a.writer)
	if err != nil {
		if ctx.Err() != nil {
			err = errInterrupted
		}
		return fmt.Errorf("%w\nnothing was written", err)
	}
	if readErr != nil {
		a.warn("%s has no records", source)
		_, err := pipeline.Close()
		return err
	}
	stop = terminal.ShowProgress(a.stderr, "importing "+name, done)
	position, err := rowio.Copy(ctx, pipeline, first, rows)
	stop()
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	return a.printLine(position.String())
}

// smallBatchBytes is a little under the least that a log's batch holds by
// default, which is Kafka's.
const smallBatchBytes = 1_000_000

func (a *app) dryRun(ctx context.Context, source string, rows rowio.Reader, done func() float64) error {
	stop := terminal.ShowProgress(a.stderr, "checking "+source, done)
	summary, err := rowio.Check(ctx, rows)
	stop()
	if ctx.Err() != nil {
		err = errInterrupted
	}
	if err != nil {
		return fmt.Errorf("%s: %w\nnothing was written", source, err)
	}
	if summary.LargestBytes > smallBatchBytes {
		a.warn("%s: line %d: the record has %d bytes, and a dry run does not ask the log how many it takes; the defaults are about 1 MiB on Kafka, 4.8 MiB on Pulsar and 8 MiB in a directory",
			source, summary.LargestLine, summary.LargestBytes)
	}
	return a.printLine(fmt.Sprintf("would write %s: %d to set and %d to delete", rowio.Records(summary.Sets+summary.Deletes), summary.Sets, summary.Deletes))
}
