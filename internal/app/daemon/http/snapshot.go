package http

import (
	"context"
	"fmt"
	"net/http"

	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/table"
)

func (s *Server) routeSnapshots() {
	handle(s, route{
		id: "get-snapshot", method: http.MethodGet, path: tablePath + "/snapshot", summary: "Stream a copy of the view, to seed another", long: true,
		gives: content(api.SnapshotType, textSchema("A manifest, and the view's files. A stream that fails is cut off.")),
	}, s.snapshot)
	handle(s, route{id: "list-snapshots", method: http.MethodGet, path: tablePath + "/snapshots", summary: "List the table's stored snapshots, the newest first"}, s.listSnapshots)
}

type snapshotInput struct {
	readParams
	IfReady bool `query:"if_ready" doc:"Fail at once if the view is loading, so that replicas which start together do not wait for each other."`
}

func (s *Server) snapshot(ctx context.Context, in *snapshotInput) (*rawBody, error) {
	if in.IfReady {
		status, err := s.status(ctx, &readParams{tableParam: in.tableParam})
		if err != nil {
			return nil, err
		} else if status.State == table.StateLoading {
			return nil, fmt.Errorf("%w: %q is loading", table.ErrNotReady, in.Table)
		}
	}
	reader, err := s.reader(ctx, in.readParams)
	if err != nil {
		return nil, err
	}
	out := &snapshotBody{w: callOf(ctx).w}
	if err = reader.WriteSnapshot(ctx, out); err != nil && out.begun {
		panic(http.ErrAbortHandler) // net/http's way to cut an answer off
	}
	return nil, err
}

// snapshotBody sends the status with the first bytes.
type snapshotBody struct {
	w     http.ResponseWriter
	begun bool
}

func (b *snapshotBody) Write(data []byte) (int, error) {
	if !b.begun {
		b.begun = true
		b.w.Header().Set("Content-Type", api.SnapshotType)
	}
	return b.w.Write(data)
}

func (s *Server) listSnapshots(ctx context.Context, in *tableParam) (*api.Snapshots, error) {
	list := &api.Snapshots{Snapshots: []table.SnapshotInfo{}}
	if err := s.checkServed(in.Table); err != nil || s.cfg.Snapshots == nil {
		return list, err
	}
	// Snapshots have the log's own name for the table, which a view that is ready knows.
	reader, err := s.reader(ctx, readParams{tableParam: *in})
	if err != nil {
		return nil, err
	}
	status, err := reader.Status(ctx)
	if err != nil {
		return nil, err
	}
	await(ctx, "the store of snapshots")
	all, err := table.ListSnapshots(ctx, s.cfg.Snapshots)
	for _, info := range all {
		if info.Table == status.Name {
			list.Snapshots = append(list.Snapshots, info)
		}
	}
	list.To = s.cfg.Snapshots.String()
	return list, err
}
