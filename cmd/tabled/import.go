package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/tabled/tabled/internal/catalog"
	"github.com/tabled/tabled/internal/rowfile"
	"github.com/tabled/tabled/log"
)

type importFlags struct {
	columns rowfile.Columns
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

A dump of kcat -J keeps its bytes, deletes, headers and times.

A file is CSV or TSV if it is named so, or if a column flag is given. It needs a
header. With the columns key and value, each row sets one to the other. With any
others, the value is the row as a JSON object of strings, named in lower case.

A bad line stops the import. The lines before it are written, and none after.`,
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
	input := &meteredReader{Reader: file}
	var done func() float64
	if size, ok := regularSize(file); ok {
		done = func() float64 { return float64(input.bytes.Load()) / float64(max(size, 1)) }
	} else {
		pipe := interruptible(ctx, file)
		defer pipe.Close()
		input.Reader = pipe
	}
	rows, err := rowfile.Open(input, source, flags.columns)
	if err != nil {
		return fmt.Errorf("%s: %w\nnothing was written", source, err)
	}
	defer func() {
		for _, warning := range rows.Warnings() {
			a.warn("%s: %s", source, warning)
		}
	}()
	if flags.dryRun {
		return a.dryRun(ctx, source, rows, done)
	}

	// A file that is bad from its first line must not leave a new table behind.
	first, readErr := rows.Next()
	if readErr != nil && !errors.Is(readErr, io.EOF) {
		return fmt.Errorf("%s: %w\nnothing was written", source, readErr)
	}
	writer, err := a.writer(ctx, name)
	if err != nil {
		if ctx.Err() != nil {
			err = errInterrupted
		}
		return fmt.Errorf("%w\nnothing was written", err)
	}
	if readErr != nil {
		a.warn("%s has no records", source)
		return nil
	}
	stop := a.showProgress("importing "+name, done)
	position, err := copyRecords(ctx, writer, first, rows)
	stop()
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	return a.printLine(position.String())
}

// smallBatchBytes is a little under the least that a log's batch holds by
// default, which is Kafka's.
const smallBatchBytes = 1_000_000

func (a *app) dryRun(ctx context.Context, source string, rows rowfile.Reader, done func() float64) error {
	stop := a.showProgress("checking "+source, done)
	summary, err := rowfile.Check(ctx, rows)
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
	return a.printLine(fmt.Sprintf("would write %s: %d to set and %d to delete", records(summary.Sets+summary.Deletes), summary.Sets, summary.Deletes))
}

// copyRecords writes record and then the rest of rows. Its error says what was
// written all the same.
func copyRecords(ctx context.Context, writer catalog.Writer, record log.Record, rows rowfile.Reader) (log.Position, error) {
	pipeline := writer.Pipeline(ctx)
	var (
		stopErr  error
		accepted int64
		lastLine int
	)
	for stopErr == nil {
		if err := pipeline.Append(record); err != nil {
			stopErr = fmt.Errorf("line %d: %w", rows.Line(), err)
			break
		}
		accepted, lastLine = accepted+1, rows.Line()
		record, stopErr = rows.Next()
	}
	position, err := pipeline.Close()
	if err == nil && errors.Is(stopErr, io.EOF) {
		return position, nil
	}
	stored := pipeline.Stored()
	switch {
	case ctx.Err() != nil:
		stopErr = errInterrupted
	case stored < accepted || errors.Is(stopErr, io.EOF):
		stopErr = err // the log failed, and not the line that was read last
	}
	switch {
	case accepted == 0:
		return log.Position{}, fmt.Errorf("%w\nnothing was written", stopErr)
	case stored == accepted:
		return log.Position{}, fmt.Errorf("%w\nwritten: %s, through line %d, and nothing after it", stopErr, records(stored), lastLine)
	}
	return log.Position{}, fmt.Errorf("%w\nwritten for certain: %d of the %s through line %d, and nothing after it; importing them again is safe",
		stopErr, stored, records(accepted), lastLine)
}

func records(n int64) string {
	if n == 1 {
		return "1 record"
	}
	return fmt.Sprintf("%d records", n)
}

type meteredReader struct {
	io.Reader
	bytes atomic.Int64
}

func (m *meteredReader) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.bytes.Add(int64(n))
	return n, err
}

// interruptible returns r's bytes until ctx ends. Nothing can break off a read
// of an idle standard input, so that is left to end with the process.
func interruptible(ctx context.Context, r io.Reader) io.ReadCloser {
	out, in := io.Pipe()
	release := context.AfterFunc(ctx, func() { in.CloseWithError(errInterrupted) })
	go func() {
		defer release()
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}
