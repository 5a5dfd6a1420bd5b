package http

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/table"
)

type getManyInput struct {
	readParams
	Body api.GetMany
}

func (s *Server) getMany(ctx context.Context, in *getManyInput) (*rawBody, error) {
	keys := in.Body.Decode()
	if len(keys) > api.MaxPageRows {
		return nil, tooMuch(fmt.Sprintf("%d keys, and the limit is %d", len(keys), api.MaxPageRows))
	}
	reader, err := s.reader(ctx, in.readParams)
	if err != nil {
		return nil, err
	}
	done, err := s.takeTurn(ctx, in.Table)
	if err != nil {
		return nil, err
	}
	defer done()
	keys = distinct(keys)
	// GetMany cannot stop midway, so the rows are first measured one at a time.
	if _, forwards := reader.(catalog.Forwarding); len(keys) > 1 && !forwards {
		if _, err := s.holdRows(ctx, keys, func(key string) (jsonl.Entry, bool, error) { return getEntry(ctx, reader, key) }); err != nil {
			return nil, err
		}
	}
	rows, err := getEntries(ctx, reader, keys)
	if err != nil {
		return nil, err
	}
	size, err := s.holdRows(ctx, keys, func(key string) (jsonl.Entry, bool, error) {
		row, found := rows[key]
		return row, found, nil
	})
	if err != nil {
		return nil, err
	}
	page := newPageText(size + len(rows)*frameBytes)
	for _, key := range keys {
		if row, found := rows[key]; found {
			page.add(row)
		}
	}
	return page.answer(ctx, reader, "")
}

func getEntry(ctx context.Context, reader catalog.Reader, key string) (jsonl.Entry, bool, error) {
	row, found, err := reader.Row(ctx, key)
	entry, err := jsonl.EntryOf(row, err)
	return entry, found || entry.Unreadable != nil, err
}

// getEntries reads the rows as of one moment. An unreadable row fails that read,
// so those are set aside first, and are of a moment just before.
func getEntries(ctx context.Context, reader catalog.Reader, keys []string) (map[string]jsonl.Entry, error) {
	all := make(map[string]jsonl.Entry, len(keys))
	for ctx.Err() == nil {
		rows, err := reader.GetMany(ctx, keys...)
		if !errors.As(err, new(*table.KeyError)) {
			for key, row := range rows {
				all[key] = jsonl.Entry{Row: row}
			}
			return all, err
		}
		var readable []string
		for _, key := range keys {
			switch entry, _, err := getEntry(ctx, reader, key); {
			case err != nil:
				return nil, err
			case entry.Unreadable != nil:
				all[key] = entry
			default:
				readable = append(readable, key)
			}
		}
		keys = readable
	}
	return nil, ctx.Err()
}

// distinct drops the repeats of each key.
func distinct(keys []string) []string {
	seen := make(map[string]bool, len(keys))
	return slices.DeleteFunc(keys, func(key string) bool {
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
}

// holdRows returns the size of the keys' rows in JSON, and holds that much. It
// keeps no row, and stops at the one that passes the limit.
func (s *Server) holdRows(ctx context.Context, keys []string, get func(key string) (jsonl.Entry, bool, error)) (size int, err error) {
	for _, key := range keys {
		row, found, err := get(key)
		if err != nil {
			return 0, err
		} else if !found {
			continue
		}
		if size += encodedBytes(row); size > s.limits.getManyBytes {
			return 0, tooMuch(fmt.Sprintf("the rows have more than %d bytes as JSON", s.limits.getManyBytes))
		}
	}
	return size, s.hold(ctx, size)
}
