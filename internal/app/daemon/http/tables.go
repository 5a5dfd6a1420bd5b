package http

import (
	"context"
	"net/http"
	"slices"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/app/doctor"
	"github.com/tabled/tabled/table"
)

const tablePath = "/v1/tables/{table}"

func (s *Server) routeTables() {
	handle(s, route{id: "list-tables", method: http.MethodGet, path: "/v1/tables", summary: "List the tables"}, s.listTables)
	handle(s, route{id: "create-table", method: http.MethodPut, path: tablePath, summary: "Make a table", access: writes, status: http.StatusCreated}, s.createTable)
	handle(s, route{id: "get-status", method: http.MethodGet, path: tablePath, summary: "Describe a table, loaded or not"}, s.status)
	handle(s, route{id: "get-shape", method: http.MethodGet, path: tablePath + "/shape", summary: "Tell a table's format, indexes and partitions"}, s.shape)
	handle(s, route{id: "count", method: http.MethodGet, path: tablePath + "/count", summary: "Count the rows"}, s.count)
	handle(s, route{id: "compact", method: http.MethodPost, path: tablePath + "/compact", summary: "Compact the log, and wait", access: writes, long: true, status: http.StatusNoContent}, s.compact)
	handle(s, route{id: "verify", method: http.MethodGet, path: tablePath + "/verify", summary: "Compare the view with a fresh fold of the log", long: true}, s.verify)
	handle(s, route{id: "examine", method: http.MethodGet, path: tablePath + "/doctor", summary: "Explain what endangers a table", long: true},
		func(ctx context.Context, in *tableParam) (*doctor.Report, error) {
			return s.repair(ctx, &repairInput{tableParam: *in})
		})
	handle(s, route{id: "repair", method: http.MethodPost, path: tablePath + "/doctor", summary: "Make the repairs that are asked for", access: writes, long: true}, s.repair)
}

func (s *Server) listTables(ctx context.Context, _ *struct{}) (*api.Tables, error) {
	names := s.cfg.Tables
	if !s.cfg.OnlyNamed {
		await(ctx, "the log to list its tables")
		existing, err := s.cfg.Catalog.Tables(ctx)
		if err != nil {
			return nil, err
		}
		names = slices.Compact(slices.Sorted(slices.Values(slices.Concat(names, existing))))
	}
	statuses, err := s.cfg.Catalog.Statuses(ctx)
	if err != nil {
		return nil, err
	}
	list := api.Tables{Tables: make([]api.Table, len(names)), Writable: s.authorize(callOf(ctx).r, writes) == nil, Version: s.cfg.Version}
	for i, name := range names {
		list.Tables[i].Name = name
		if status, open := statuses[name]; open {
			list.Tables[i].Status = &status
		}
	}
	return &list, nil
}

type createInput struct {
	tableParam
	Body *api.Create
}

func (s *Server) createTable(ctx context.Context, in *createInput) (*struct{}, error) {
	if err := s.checkServed(in.Table); err != nil {
		return nil, err
	}
	opts, err := orZero(in.Body).Decode()
	if err != nil {
		return nil, badRequest(err)
	}
	await(ctx, "the log to make the table")
	return nil, s.cfg.Catalog.Create(ctx, in.Table, opts)
}

// orZero gives the value of a body that may be left out.
func orZero[T any](body *T) (value T) {
	if body != nil {
		value = *body
	}
	return value
}

// status waits for the load only if the caller asks for a current table.
func (s *Server) status(ctx context.Context, in *readParams) (*table.Status, error) {
	var reader catalog.Reader
	var err error
	if *in == (readParams{tableParam: in.tableParam}) {
		reader, err = s.open(ctx, in.Table)
	} else {
		reader, err = s.reader(ctx, *in)
	}
	if err != nil {
		return nil, err
	}
	status, err := reader.Status(ctx)
	setPosition(ctx, status.Position)
	return &status, err
}

func (s *Server) shape(ctx context.Context, in *tableParam) (*api.Shape, error) {
	if err := s.checkServed(in.Table); err != nil {
		return nil, err
	}
	shape, err := s.cfg.Catalog.Shape(ctx, in.Table)
	return &api.Shape{Shape: shape}, err
}

func (s *Server) count(ctx context.Context, in *readParams) (*api.Count, error) {
	reader, err := s.reader(ctx, *in)
	if err != nil {
		return nil, err
	}
	rows, err := reader.Len(ctx)
	if err != nil {
		return nil, err
	}
	position, err := stamp(ctx, reader)
	return &api.Count{Count: rows, Position: position}, err
}

func (s *Server) compact(ctx context.Context, in *tableParam) (*struct{}, error) {
	if err := s.checkServed(in.Table); err != nil {
		return nil, err
	}
	return nil, s.cfg.Catalog.Compact(ctx, in.Table)
}

type verifyInput struct {
	readParams
	AllowPartial bool `query:"allow_partial" doc:"Compare with what remains of a log that has lost its start."`
	Limit        int  `query:"limit" minimum:"0" maximum:"100000" doc:"How many differences to list. The default is 1,000."`
}

func (s *Server) verify(ctx context.Context, in *verifyInput) (*api.Verification, error) {
	reader, err := s.reader(ctx, in.readParams)
	if err != nil {
		return nil, err
	}
	await(ctx, "the log to be read")
	result, err := reader.Verify(ctx, table.VerifyOptions{AllowPartial: in.AllowPartial, Limit: in.Limit})
	if err != nil {
		return nil, err
	}
	setPosition(ctx, result.Position)
	return new(api.VerificationOf(result)), nil
}

type repairInput struct {
	tableParam
	Body *doctor.Options
}

func (s *Server) repair(ctx context.Context, in *repairInput) (*doctor.Report, error) {
	if err := s.checkServed(in.Table); err != nil {
		return nil, err
	}
	report, err := s.cfg.Catalog.Doctor(ctx, in.Table, orZero(in.Body))
	return &report, err
}
