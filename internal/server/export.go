package server

import (
	"bufio"
	"context"
	"iter"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tabled/tabled/internal/api"
	"github.com/tabled/tabled/internal/catalog"
	"github.com/tabled/tabled/internal/jsonl"
)

// ExportParams say what each line of a stream has.
type ExportParams struct {
	Metadata bool `query:"metadata" doc:"Add each row's version, time and headers."`
}

type exportInput struct {
	RangeParams
	ExportParams
}

func (s *Server) export(ctx context.Context, in *exportInput) (*huma.StreamResponse, error) {
	reader, err := s.reader(ctx, in.ReadParams)
	if err != nil {
		return nil, err
	}
	return s.stream(ctx, reader, jsonl.Rows(reader.Scan(ctx, in.keys())), in.Metadata)
}

// stream answers with rows as JSON Lines.
func (s *Server) stream(ctx context.Context, reader catalog.Reader, rows iter.Seq2[jsonl.Entry, error], metadata bool) (*huma.StreamResponse, error) {
	appendRow := jsonl.Entry.Append
	if metadata {
		appendRow = jsonl.Entry.AppendWithMetadata
	}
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
		return streamed(), begin()
	}
	if err := out.Flush(); err != nil {
		panic(http.ErrAbortHandler)
	}
	return streamed(), nil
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
