package http

import (
	"bufio"
	"context"
	"iter"
	"net/http"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/app/rowio/jsonl"
)

// exportParams say what each line of a stream has.
type exportParams struct {
	Metadata bool `query:"metadata" doc:"Give each row all that get --json prints."`
}

// line returns how to write a row, which is usually the route's own way.
func (p exportParams) line(usual appendLine) appendLine {
	if p.Metadata {
		return jsonl.Entry.AppendWithMetadata
	}
	return usual
}

type appendLine = func(row jsonl.Entry, dst []byte) []byte

type exportInput struct {
	rangeParams
	exportParams
}

func (s *Server) export(ctx context.Context, in *exportInput) (*rawBody, error) {
	reader, err := s.reader(ctx, in.readParams)
	if err != nil {
		return nil, err
	}
	return s.stream(ctx, reader, jsonl.Rows(reader.Scan(ctx, in.keys())), in.line(jsonl.Entry.AppendRecord))
}

// stream answers with rows as JSON Lines.
func (s *Server) stream(ctx context.Context, reader catalog.Reader, rows iter.Seq2[jsonl.Entry, error], appendRow appendLine) (*rawBody, error) {
	w := callOf(ctx).w
	var out *bufio.Writer // nil until the status is sent
	begin := func() error {
		if _, err := stamp(ctx, reader); err != nil {
			return err
		}
		w.Header().Set("Content-Type", linesType)
		w.WriteHeader(http.StatusOK)
		out = bufio.NewWriterSize(w, pieceBytes)
		return nil
	}
	for row, err := range rows {
		if err == nil && out == nil {
			err = begin()
		}
		if err == nil {
			err = s.holdWhile(ctx, row, func() {
				if _, err := out.Write(appendRow(row, out.AvailableBuffer())); err != nil {
					panic(http.ErrAbortHandler) // the client is gone, which is no fault of the daemon's
				}
			})
		}
		if err != nil && out == nil {
			return nil, err
		} else if err != nil {
			breakOff(w, out, s.problem(ctx, err))
		}
	}
	if out == nil {
		return nil, begin()
	}
	if err := out.Flush(); err != nil {
		panic(http.ErrAbortHandler)
	}
	return nil, nil
}

// breakOff ends an export so that it cannot pass for whole. The last line tells
// a reader behind a pipe, and the cut tells an HTTP client. A panic with this
// value is net/http's way to make that cut.
func breakOff(w http.ResponseWriter, out *bufio.Writer, problem *api.Problem) {
	if writeJSON(out, api.ExportFailure{Error: problem}) == nil && out.Flush() == nil {
		_ = http.NewResponseController(w).Flush()
	}
	panic(http.ErrAbortHandler)
}
