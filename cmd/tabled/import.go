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
	"github.com/tabled/tabled/internal/jsonl"
	"github.com/tabled/tabled/log"
)

func (a *app) importCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import TABLE FILE|-",
		Short: "Write the records of a JSON Lines file, and print the position",
		Long: `Write each line of FILE, or of standard input for -, to a table:

  {"key":"a","value":"1"}                       sets a key
  {"key":"b","value":null}                      deletes one
  {"key_base64":"/w==","value_base64":"AP8="}   carries any bytes

A bad line stops the import. The lines before it are written, and none after.`,
		Example: "  tabled import users users.jsonl\n  tabled export users | tabled --log kafka://localhost:9092 import users -",
		Args:    argsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[1] == "-" {
				return a.importFrom(cmd.Context(), args[0], "standard input", a.stdin)
			}
			file, err := os.Open(args[1])
			if err != nil {
				return err
			}
			defer file.Close()
			return a.importFrom(cmd.Context(), args[0], args[1], file)
		},
	}
}

func (a *app) importFrom(ctx context.Context, name, source string, file *os.File) error {
	input := &meteredReader{Reader: file}
	var done func() float64
	if size, ok := regularSize(file); ok {
		done = func() float64 { return float64(input.bytes.Load()) / float64(max(size, 1)) }
	} else {
		pipe := interruptible(ctx, file)
		defer pipe.Close()
		input.Reader = pipe
	}
	lines := jsonl.NewReader(input)

	// A file that is bad from its first line must not leave a new table behind.
	first, readErr := lines.Next()
	if readErr != nil && !errors.Is(readErr, io.EOF) {
		return fmt.Errorf("%s: %w\nnothing was written", source, readErr)
	}
	writer, err := a.catalog.Writer(ctx, name)
	if err != nil || readErr != nil {
		return err
	}
	stop := a.showProgress("importing "+name, done)
	position, err := copyRecords(ctx, writer, first, lines)
	stop()
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	return a.printLine(position.String())
}

// copyRecords writes record and then the rest of lines. Its error says what was
// written all the same.
func copyRecords(ctx context.Context, writer catalog.Writer, record log.Record, lines *jsonl.Reader) (log.Position, error) {
	pipeline := writer.Pipeline(ctx)
	var (
		stopErr  error
		accepted int64
		lastLine int
	)
	for stopErr == nil {
		if err := pipeline.Append(record); err != nil {
			stopErr = fmt.Errorf("line %d: %w", lines.Line(), err)
			break
		}
		accepted, lastLine = accepted+1, lines.Line()
		record, stopErr = lines.Next()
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
