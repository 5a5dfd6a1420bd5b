package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/tabled/tabled/internal/app/daemon/api"
)

// OpenSnapshot returns the stream of a table's snapshot, which fails unless it is whole.
func (c *Catalog) OpenSnapshot(ctx context.Context, name string, query url.Values) (io.ReadCloser, error) {
	path, err := tablePath(name)
	if err != nil {
		return nil, err
	}
	return c.open(ctx, request{method: http.MethodGet, path: path + "/snapshot", query: query}, api.SnapshotType)
}

func (r *reader) WriteSnapshot(ctx context.Context, w io.Writer) error {
	stream, err := r.catalog.open(ctx, r.read(http.MethodGet, "/snapshot"), api.SnapshotType)
	if err != nil {
		return err
	}
	defer stream.Close()
	_, err = io.Copy(w, stream)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return r.catalog.unanswered(ctx, false, errors.New("the snapshot was cut off"))
	}
	return err
}
