package http

import (
	"context"
	"encoding/base64"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/table"
)

// pageParams select one page.
type pageParams struct {
	Limit  int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
	Cursor string `query:"cursor" doc:"The next of the page before. Keep the other parameters as they were."`
}

type pageInput struct {
	rangeParams
	pageParams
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

func (p *pageText) answer(ctx context.Context, reader catalog.Reader, next string) (*rawBody, error) {
	position, err := stamp(ctx, reader)
	if err != nil {
		return nil, err
	}
	p.text = append(p.text, ']')
	if next != "" {
		p.text = jsonl.AppendString(append(p.text, `,"next":`...), next)
	}
	p.text = jsonl.AppendString(append(p.text, `,"position":`...), position.String())
	return &rawBody{jsonType, append(p.text, "}\n"...)}, nil
}

func (s *Server) page(ctx context.Context, in *pageInput) (*rawBody, error) {
	keys, err := remaining(in.keys(), in.Cursor)
	if err != nil {
		return nil, err
	}
	reader, err := s.reader(ctx, in.readParams)
	if err != nil {
		return nil, err
	}
	return s.fillPage(ctx, in.Table, reader, jsonl.Rows(reader.Scan(ctx, keys)), in.Limit, func(last jsonl.Entry) string { return cursorAfter(keys, last.Key) })
}

// fillPage answers with the first rows, and the cursor after them if there are more.
func (s *Server) fillPage(ctx context.Context, name string, reader catalog.Reader, rows iter.Seq2[jsonl.Entry, error], limit int, cursor func(last jsonl.Entry) string) (*rawBody, error) {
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
