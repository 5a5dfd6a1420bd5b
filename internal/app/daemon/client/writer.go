package client

import (
	"context"
	"net/http"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// Writer implements [catalog.Catalog].
func (c *Catalog) Writer(ctx context.Context, name string) (catalog.Writer, error) {
	path, err := tablePath(name)
	if err != nil {
		return nil, err
	}
	// A write of nothing makes the daemon open the table, or say why it will not.
	w := writer{catalog: c, path: path}
	opened, err := w.store(ctx, []api.Record{})
	if err != nil {
		return nil, err
	}
	w.start = opened.Position
	return w, nil
}

type writer struct {
	catalog *Catalog
	path    string
	start   log.Position
}

func (w writer) Patch(ctx context.Context, patch table.Patch[[]byte], conditions map[string]table.Condition, meta catalog.Metadata) (log.Position, error) {
	req := request{method: http.MethodPatch, path: w.path, writes: true}
	body := api.PatchOf(patch, conditions)
	body.Metadata = api.MetadataOf(meta)
	written, err := call[api.Written](ctx, w.catalog, withBody(req, body))
	return written.Position, err
}

func (w writer) store(ctx context.Context, records []api.Record) (api.Stored, error) {
	req := request{method: http.MethodPost, path: w.path + "/records", writes: len(records) > 0}
	return call[api.Stored](ctx, w.catalog, withBody(req, api.Records{Records: records}))
}
