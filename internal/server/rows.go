package server

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tabled/tabled/internal/api"
	"github.com/tabled/tabled/internal/catalog"
	"github.com/tabled/tabled/internal/jsonl"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func (s *Server) routeRows() {
	page := content(jsonType, schemaOf[api.Page](s))
	handle(s, route{id: "list-rows", method: http.MethodGet, path: tablePath + "/rows", summary: "Read a page of rows, in key order", gives: page}, s.page)
	handle(s, route{id: "get-many", method: http.MethodPost, path: tablePath + "/get", summary: "Read several keys as of one moment", gives: page}, s.getMany)
	handle(s, route{
		id: "export", method: http.MethodGet, path: tablePath + "/export", summary: "Stream one snapshot as JSON Lines", long: true,
		gives: linesContent(),
	}, s.export)
}

func linesContent() map[string]*huma.MediaType {
	return content(linesType, textSchema(`A row on each line. A stream that fails has {"error":PROBLEM} as its last line, and is cut off.`))
}

// RangeParams select keys. Each may hold any bytes, percent-encoded.
type RangeParams struct {
	ReadParams
	Prefix  string `query:"prefix" doc:"What the keys start with."`
	From    string `query:"from" doc:"The least key."`
	To      string `query:"to" doc:"The first key past the range."`
	Reverse bool   `query:"reverse" doc:"Give the keys in descending order."`
}

func (p RangeParams) keys() table.Range {
	return table.Range{Prefix: p.Prefix, From: p.From, To: p.To, Reverse: p.Reverse}
}

// PageParams select one page.
type PageParams struct {
	Limit  int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
	Cursor string `query:"cursor" doc:"The next of the page before. Keep the other parameters as they were."`
}

type pageInput struct {
	RangeParams
	PageParams
}

// A cursor is a direction and the last key of a page, so the server keeps nothing.
func cursorMark(keys table.Range) string {
	if keys.Reverse {
		return "d"
	}
	return "a"
}

func cursorAfter(keys table.Range, last string) string {
	return cursorMark(keys) + base64.RawURLEncoding.EncodeToString([]byte(last))
}

// remaining returns the part of a range that lies past a cursor.
func remaining(keys table.Range, cursor string) (table.Range, error) {
	if cursor == "" {
		return keys, nil
	}
	encoded, marked := strings.CutPrefix(cursor, cursorMark(keys))
	last, err := base64.RawURLEncoding.DecodeString(encoded)
	switch {
	case !marked || err != nil || keys.Reverse && len(last) == 0:
		return keys, badRequest(errors.New("the cursor is not the next of a page in this order"))
	case !keys.Reverse:
		keys.From = max(keys.From, string(last)+"\x00")
	case keys.To == "" || string(last) < keys.To:
		keys.To = string(last)
	}
	return keys, nil
}

// pageText is the JSON of an [api.Page], built a row at a time, so that no row
// is in memory more than twice.
type pageText struct {
	text []byte
	rows int
}

func newPageText(room int) *pageText {
	return &pageText{text: append(make([]byte, 0, room+frameBytes), `{"rows":[`...)}
}

func (p *pageText) add(row jsonl.Entry) {
	if p.rows++; p.rows > 1 {
		p.text = append(p.text, ',')
	}
	p.text = row.AppendWithMetadata(p.text)
	p.text = p.text[:len(p.text)-1] // the line's end
}

func (p *pageText) answer(ctx context.Context, reader catalog.Reader, next string) (*huma.StreamResponse, error) {
	position, err := stamp(ctx, reader)
	if err != nil {
		return nil, err
	}
	p.text = append(p.text, ']')
	if next != "" {
		p.text = jsonl.AppendString(append(p.text, `,"next":`...), next)
	}
	p.text = jsonl.AppendString(append(p.text, `,"position":`...), position.String())
	return written(jsonType, append(p.text, "}\n"...)), nil
}

func (s *Server) page(ctx context.Context, in *pageInput) (*huma.StreamResponse, error) {
	keys, err := remaining(in.keys(), in.Cursor)
	if err != nil {
		return nil, err
	}
	reader, err := s.reader(ctx, in.ReadParams)
	if err != nil {
		return nil, err
	}
	return s.fillPage(ctx, in.Table, reader, jsonl.Rows(reader.Scan(ctx, keys)), in.Limit, func(last jsonl.Entry) string { return cursorAfter(keys, last.Key) })
}

// fillPage answers with the first rows, and the cursor after them if there are more.
func (s *Server) fillPage(ctx context.Context, name string, reader catalog.Reader, rows iter.Seq2[jsonl.Entry, error], limit int, cursor func(last jsonl.Entry) string) (*huma.StreamResponse, error) {
	done, err := s.takeTurn(ctx, name)
	if err != nil {
		return nil, err
	}
	defer done()
	page := newPageText(0)
	size, last := 0, jsonl.Entry{}
	for row, err := range rows {
		if err != nil {
			return nil, err
		}
		if page.rows == limit || size >= s.limits.pageBytes {
			return page.answer(ctx, reader, cursor(last))
		}
		more := encodedBytes(row)
		size, last = size+more, row
		if err := s.hold(ctx, size); err != nil {
			return nil, err
		}
		page.text = slices.Grow(page.text, more+frameBytes)
		page.add(row)
	}
	return page.answer(ctx, reader, "")
}

type getManyInput struct {
	ReadParams
	Body api.GetMany
}

func (s *Server) getMany(ctx context.Context, in *getManyInput) (*huma.StreamResponse, error) {
	keys := in.Body.Decode()
	if len(keys) > api.MaxPageRows {
		return nil, tooMuch(fmt.Sprintf("%d keys, and the limit is %d", len(keys), api.MaxPageRows))
	}
	reader, err := s.reader(ctx, in.ReadParams)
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
	if len(keys) > 1 {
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

// tooMuch has the code of a write that is too large, in the words of a read.
func tooMuch(what string) error {
	problem := api.ProblemOf(log.ErrTooLarge)
	problem.Detail = what + "; ask for fewer keys at a time"
	return problem
}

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
