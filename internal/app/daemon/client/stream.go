package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/table"
)

// Scan reads one snapshot. Its rows have their metadata.
func (r *reader) Scan(ctx context.Context, keys table.Range) iter.Seq2[table.Row[[]byte], error] {
	return export(ctx, r, "/export", keys, url.Values{"metadata": {"true"}}, api.Row.Decode)
}

// ScanIndex reads one snapshot, without metadata.
func (r *reader) ScanIndex(ctx context.Context, index string, terms table.Range, fromKey string) iter.Seq2[table.Match[[]byte], error] {
	if catalog.CheckName(index) != nil { // and so cannot stand in a path
		return func(yield func(table.Match[[]byte], error) bool) {
			yield(table.Match[[]byte]{}, fmt.Errorf("%w: %.80q", table.ErrNoIndex, index))
		}
	}
	query := url.Values{}
	setIf(query, "from_key", fromKey)
	return export(ctx, r, "/indexes/"+index+"/export", terms, query, api.Row.DecodeMatch)
}

func export[T any](ctx context.Context, r *reader, route string, bounds table.Range, query url.Values, decode func(api.Row) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		req := r.read(http.MethodGet, route)
		setIf(req.query, "prefix", bounds.Prefix)
		setIf(req.query, "from", bounds.From)
		setIf(req.query, "to", bounds.To)
		maps.Copy(req.query, query)
		if bounds.Reverse {
			req.query.Set("reverse", "true")
		}
		var none T
		body, err := r.catalog.open(ctx, req, "")
		if err != nil {
			yield(none, err)
			return
		}
		defer body.Close()
		for lines := json.NewDecoder(body); ; {
			row, err := r.nextRow(ctx, lines)
			if err != nil {
				if !errors.Is(err, errLastRow) {
					yield(none, err)
				}
				return
			}
			if item, err := decode(row); !yield(item, err) || isLast(err) {
				return
			}
		}
	}
}

// isLast reports whether an error ends a stream. That of one row does not.
func isLast(err error) bool { return err != nil && !errors.As(err, new(*table.KeyError)) }

var errLastRow = errors.New("no more rows")

func (r *reader) nextRow(ctx context.Context, lines *json.Decoder) (row api.Row, err error) {
	var line struct {
		api.Row
		api.ExportFailure
	}
	switch err := lines.Decode(&line); {
	case errors.Is(err, io.EOF):
		return row, errLastRow
	case ctx.Err() != nil:
		return row, ctx.Err()
	case err != nil:
		return row, fmt.Errorf("the output is incomplete: %w", r.catalog.unanswered(ctx, false, err))
	case line.Error != nil:
		return row, line.Error
	}
	return line.Row, nil
}

// Watch gives changes without their old values and metadata. It does not
// reconnect, and the daemon sets its buffer.
func (r *reader) Watch(ctx context.Context, opts table.WatchOptions) iter.Seq2[table.Change[[]byte], error] {
	return func(yield func(table.Change[[]byte], error) bool) {
		req := r.read(http.MethodGet, "/watch")
		req.idleTimeout = watchIdleTimeout
		setIf(req.query, "prefix", opts.Prefix)
		if !opts.From.IsZero() {
			req.query.Set("from", opts.From.String())
		}
		if opts.ChangesOnly {
			req.query.Set("changes_only", "true")
		}
		body, err := r.catalog.open(ctx, req, "text/event-stream")
		if err != nil {
			yield(table.Change[[]byte]{}, err)
			return
		}
		defer body.Close()
		for stream := bufio.NewReader(body); ; {
			change, err := r.nextChange(ctx, stream)
			if !yield(change, err) || isLast(err) {
				return
			}
		}
	}
}

func (r *reader) nextChange(ctx context.Context, stream *bufio.Reader) (change table.Change[[]byte], err error) {
	for {
		e, err := readEvent(stream)
		if err != nil {
			return change, r.catalog.unanswered(ctx, false, fmt.Errorf("the watch broke off: %w", err))
		}
		switch e.name {
		case api.EventError:
			problem := new(api.Problem)
			if err := json.Unmarshal(e.data, problem); err != nil {
				return change, fmt.Errorf("the daemon sent a bad event: %w", err)
			}
			return change, problem
		case api.EventRow, api.EventCaughtUp, api.EventChange:
			var encoded api.Change
			if err := json.Unmarshal(e.data, &encoded); err != nil {
				return change, fmt.Errorf("the daemon sent a bad event: %w", err)
			}
			change, err = encoded.Decode(e.name)
			change.More = change.More || e.more
			return change, err
		}
	}
}

// event is a server-sent event. One with no name only keeps the stream alive.
type event struct {
	name string
	data []byte
	more bool
}

// readEvent reads through the next blank line. The daemon puts an event's data
// on one line.
func readEvent(stream *bufio.Reader) (e event, err error) {
	for {
		line, err := stream.ReadBytes('\n')
		if err != nil {
			return event{}, err
		}
		line = bytes.TrimRight(line, "\r\n")
		switch field, value, _ := bytes.Cut(line, []byte(":")); {
		case len(line) == 0:
			return e, nil
		case string(line) == api.MoreField:
			e.more = true
		case string(field) == "event":
			e.name = string(bytes.TrimSpace(value))
		case string(field) == "data":
			e.data = value
		}
	}
}

func setIf(query url.Values, name, value string) {
	if value != "" {
		query.Set(name, value)
	}
}
