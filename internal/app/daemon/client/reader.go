package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// pollInterval is the pause before the daemon is asked again to wait.
const pollInterval = 50 * time.Millisecond

// Reader implements [catalog.Catalog].
func (c *Catalog) Reader(ctx context.Context, name string) (catalog.Reader, error) {
	path, err := tablePath(name)
	if err != nil {
		return nil, err
	}
	r := &reader{catalog: c, path: path}
	if _, err := r.Status(ctx); err != nil {
		return nil, err
	}
	return r, nil
}

type reader struct {
	catalog *Catalog
	path    string

	mu sync.Mutex
	// reached is where the last wait ended. It binds the reads after it, since a
	// balancer may send each to another daemon.
	reached log.Position
}

// read returns a request that is bound to what was waited for.
func (r *reader) read(method, route string) request {
	r.mu.Lock()
	defer r.mu.Unlock()
	req := request{method: method, path: r.path + route, query: url.Values{}}
	if !r.reached.IsZero() {
		req.query.Set("at_least", r.reached.String())
	}
	return req
}

// Ready also refreshes. The daemon's view may have loaded long ago, and a
// caller expects one that has just caught up.
func (r *reader) Ready(ctx context.Context) error {
	err := r.Refresh(ctx)
	opts := r.catalog.opts
	if !opts.StartOffline || !errors.Is(err, log.ErrUnavailable) && !errors.Is(err, table.ErrBehind) {
		return err
	}
	status, statusErr := r.Status(ctx)
	if statusErr != nil || status.State != table.StateStale {
		return err
	}
	if opts.MaxStaleness > 0 && time.Since(status.AsOf) > opts.MaxStaleness {
		return fmt.Errorf("%w: %q was last current at %s, which is more than %v ago: %w", table.ErrBehind, status.Name, status.AsOf.Format(time.RFC3339), opts.MaxStaleness, err)
	}
	return nil
}

// Refresh waits for as long as the daemon's view is catching up, and fails if
// that has lost its log.
func (r *reader) Refresh(ctx context.Context) error {
	return r.wait(ctx, url.Values{"fresh": {"true"}}, func(err error) bool {
		if !errors.Is(err, table.ErrBehind) {
			return errors.Is(err, table.ErrNotReady)
		}
		status, err := r.Status(ctx)
		return err == nil && slices.Contains([]table.State{table.StateLoading, table.StateRebuilding, table.StateReady}, status.State)
	})
}

func (r *reader) WaitFor(ctx context.Context, position log.Position) error {
	if position.IsZero() {
		return nil
	}
	err := r.wait(ctx, url.Values{"at_least": {position.String()}}, func(err error) bool {
		return errors.Is(err, table.ErrNotReady) || errors.Is(err, table.ErrBehind)
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w: %w", table.ErrBehind, ctx.Err())
	}
	return err
}

// wait makes the cheapest read there is, with a query that makes the daemon
// wait, for as long as again says so of its error.
func (r *reader) wait(ctx context.Context, query url.Values, again func(error) bool) error {
	for {
		count, err := call[api.Count](ctx, r.catalog, request{method: http.MethodGet, path: r.path + "/count", query: query})
		if err == nil {
			r.mu.Lock()
			r.reached = count.Position
			r.mu.Unlock()
			return nil
		}
		if !again(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

func (r *reader) Status(ctx context.Context) (table.Status, error) {
	return call[table.Status](ctx, r.catalog, request{method: http.MethodGet, path: r.path})
}

func (r *reader) Position(ctx context.Context) (log.Position, error) {
	count, err := call[api.Count](ctx, r.catalog, r.read(http.MethodGet, "/count"))
	return count.Position, err
}

func (r *reader) Len(ctx context.Context) (int, error) {
	count, err := call[api.Count](ctx, r.catalog, r.read(http.MethodGet, "/count"))
	return count.Count, err
}

func (r *reader) Count(ctx context.Context, index, term string) (int, error) {
	if catalog.CheckName(index) != nil { // and so cannot stand in a path
		return 0, fmt.Errorf("%w: %.80q", table.ErrNoIndex, index)
	}
	req := r.read(http.MethodGet, "/indexes/"+index+"/count")
	req.query.Set("term", term)
	count, err := call[api.Count](ctx, r.catalog, req)
	return count.Count, err
}

// Row sends its key in a body, since the longest keys do not fit a URL.
func (r *reader) Row(ctx context.Context, key string) (row table.Row[[]byte], found bool, err error) {
	page, err := r.get(ctx, []string{key})
	if err != nil || len(page.Rows) == 0 {
		return row, false, err
	}
	row, err = decodeRow(page.Rows[0])
	return row, err == nil, err
}

// ExplainMiss takes what follows the first line of the daemon's answer to a plain get.
func (r *reader) ExplainMiss(ctx context.Context, key string) (explanation string) {
	req := r.read(http.MethodGet, "/key")
	req.query.Set("key", key)
	req.query.Set("metadata", "true")
	if _, err := call[api.Row](ctx, r.catalog, req); errors.Is(err, api.ErrAbsent) {
		_, explanation, _ = strings.Cut(err.Error(), "\n")
	}
	return explanation
}

func (r *reader) GetMany(ctx context.Context, keys ...string) (map[string]table.Row[[]byte], error) {
	page, err := r.get(ctx, keys)
	if err != nil {
		return nil, err
	}
	rows := make(map[string]table.Row[[]byte], len(page.Rows))
	for _, encoded := range page.Rows {
		row, err := decodeRow(encoded)
		if err != nil {
			return nil, err
		}
		rows[row.Key] = row
	}
	return rows, nil
}

func (r *reader) get(ctx context.Context, keys []string) (api.Page, error) {
	return call[api.Page](ctx, r.catalog, withBody(r.read(http.MethodPost, "/get"), api.GetManyOf(keys)))
}

func (r *reader) First(ctx context.Context, count int) (rows []table.Row[[]byte], err error) {
	req := r.read(http.MethodGet, "/rows")
	req.query.Set("limit", strconv.Itoa(count))
	page, err := call[api.Page](ctx, r.catalog, req)
	for _, encoded := range page.Rows {
		if row, err := decodeRow(encoded); err == nil {
			rows = append(rows, row)
		} else if isLast(err) {
			return nil, err
		}
	}
	return rows, err
}

func (r *reader) Verify(ctx context.Context, opts table.VerifyOptions) (table.Verification, error) {
	req := r.read(http.MethodGet, "/verify")
	req.idleTimeout = noTimeout
	req.query.Set("allow_partial", strconv.FormatBool(opts.AllowPartial))
	req.query.Set("limit", strconv.Itoa(opts.Limit))
	answer, err := call[api.Verification](ctx, r.catalog, req)
	if err != nil {
		return table.Verification{}, err
	}
	return answer.Decode()
}

func decodeRow(encoded api.Row) (table.Row[[]byte], error) {
	row, err := encoded.Decode()
	if isLast(err) {
		return row, fmt.Errorf("the daemon sent a bad row: %w", err)
	}
	return row, err
}
