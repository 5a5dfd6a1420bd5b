package rowio

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/log"
)

// ErrInterrupted is the cause that an import gives when its context has ended.
var ErrInterrupted = errors.New("interrupted")

// Copy writes record and then the rest of rows, and closes the pipeline. Its
// error says what was written all the same.
func Copy(ctx context.Context, pipeline catalog.Pipeline, record log.Record, rows Reader) (log.Position, error) {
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
		stopErr = ErrInterrupted
	case stored < accepted || errors.Is(stopErr, io.EOF):
		stopErr = err // the log failed, and not the line that was read last
	}
	switch {
	case accepted == 0:
		return log.Position{}, fmt.Errorf("%w\nnothing was written", stopErr)
	case !rows.InFileOrder():
		return log.Position{}, fmt.Errorf("%w\nwritten for certain: %s, which are not the dump's first lines; importing it again is safe", stopErr, Records(stored))
	case stored == accepted:
		return log.Position{}, fmt.Errorf("%w\nwritten: %s, through line %d, and nothing after it", stopErr, Records(stored), lastLine)
	}
	return log.Position{}, fmt.Errorf("%w\nwritten for certain: %d of the %s through line %d, and nothing after it; importing them again is safe",
		stopErr, stored, Records(accepted), lastLine)
}

// Records returns a count of records in words.
func Records(n int64) string {
	if n == 1 {
		return "1 record"
	}
	return fmt.Sprintf("%d records", n)
}

// MeteredReader counts what is read from it.
type MeteredReader struct {
	io.Reader
	Bytes atomic.Int64
}

func (m *MeteredReader) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.Bytes.Add(int64(n))
	return n, err
}

// Interruptible returns r's bytes until ctx ends. Nothing can break off a read
// of an idle standard input, so that is left to end with the process.
func Interruptible(ctx context.Context, r io.Reader) io.ReadCloser {
	out, in := io.Pipe()
	release := context.AfterFunc(ctx, func() { in.CloseWithError(ErrInterrupted) })
	go func() {
		defer release()
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}
