package http

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

const awaitedWrite = "the log to take the write"

func (s *Server) routeWrites() {
	handle(s, route{id: "patch", method: http.MethodPatch, path: tablePath, summary: "Set and delete keys, atomically in each partition", access: writes}, s.patch)
	handle(s, route{id: "append", method: http.MethodPost, path: tablePath + "/records", summary: "Write records in bulk, not atomically", access: writes}, s.appendRecords)
}

func (s *Server) writer(ctx context.Context, name string) (catalog.Writer, error) {
	if err := s.checkServed(name); err != nil {
		return nil, err
	}
	await(ctx, "the table's log to open")
	return s.cfg.Catalog.Writer(ctx, name)
}

func (s *Server) write(ctx context.Context, name string, patch table.Patch[[]byte], conditions map[string]table.Condition, meta catalog.Metadata) (*api.Written, error) {
	writer, err := s.writer(ctx, name)
	if err != nil {
		return nil, err
	}
	if await(ctx, awaitedWrite); len(conditions) > 0 {
		await(ctx, "the view to check the conditions, and "+awaitedWrite)
	}
	position, err := writer.Patch(ctx, patch, conditions, meta)
	if errors.Is(err, table.ErrConflict) {
		// A read bound to this sees the write that won.
		if reader, err := s.open(ctx, name); err == nil {
			_, _ = stamp(ctx, reader)
		}
	}
	if err != nil {
		return nil, err
	}
	setPosition(ctx, position)
	return &api.Written{Position: position}, nil
}

type patchInput struct {
	tableParam
	Body api.Patch
}

func (s *Server) patch(ctx context.Context, in *patchInput) (*api.Written, error) {
	if err := checkList("rows", in.Body.Rows); err != nil {
		return nil, err
	}
	patch, conditions, err := in.Body.Decode()
	if err != nil {
		return nil, badRequest(err)
	}
	meta, err := in.Body.Metadata.Decode()
	if err != nil {
		return nil, badRequest(err)
	}
	return s.write(ctx, in.Table, patch, conditions, meta)
}

func checkList[T any](name string, list []T) error {
	if list == nil {
		return badRequest(fmt.Errorf(`no %s; the body looks like {%[1]q:[{"key":"a","value":"1"}]}`, name))
	}
	if len(list) > api.MaxRecords {
		return fmt.Errorf("%w: %d %s, and the limit is %d; send fewer at a time", log.ErrTooLarge, len(list), name, api.MaxRecords)
	}
	return nil
}

type recordsInput struct {
	tableParam
	Body api.Records
}

func (s *Server) appendRecords(ctx context.Context, in *recordsInput) (*api.Stored, error) {
	err := checkList("records", in.Body.Records)
	if err != nil {
		return nil, err
	}
	records := make([]log.Record, len(in.Body.Records))
	for i, record := range in.Body.Records {
		if records[i], err = record.Decode(); err != nil {
			return nil, badRequest(fmt.Errorf("records[%d]: %w", i, err))
		}
	}
	writer, err := s.writer(ctx, in.Table)
	if err != nil {
		return nil, err
	}
	await(ctx, awaitedWrite)
	pipeline := writer.Pipeline(ctx)
	var refusal error
	queued := 0
	for ; queued < len(records); queued++ {
		if refusal = pipeline.Append(records[queued]); refusal != nil {
			break
		}
	}
	position, err := pipeline.Close()
	setPosition(ctx, position)
	if err == nil && refusal == nil {
		return &api.Stored{Position: position, Stored: pipeline.Stored()}, nil
	}
	var problem *api.Problem
	if err != nil {
		problem = api.ProblemOf(err)
	} else {
		problem = api.ProblemOf(refusal)
		problem.Record = &queued
	}
	problem.Position, problem.Stored = position, pipeline.Stored()
	return nil, problem
}
