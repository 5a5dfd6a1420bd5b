package http

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/table"
)

func (s *Server) routeIndexes() {
	const path = tablePath + "/indexes/{index}"
	handle(s, route{
		id: "lookup", method: http.MethodGet, path: path, summary: "Read a page of an index, in the order of terms and then keys",
		gives: content(jsonType, schemaOf[api.Page](s)),
	}, s.lookup)
	handle(s, route{
		id: "export-index", method: http.MethodGet, path: path + "/export", summary: "Stream an index's rows as of one moment, as JSON Lines", long: true,
		gives: linesContent(),
	}, s.exportIndex)
	handle(s, route{id: "count-term", method: http.MethodGet, path: path + "/count", summary: "Count the rows under a term"}, s.countTerm)
}

// termParams select the terms of an index. Each may hold any bytes, percent-encoded.
type termParams struct {
	readParams
	Index   string `path:"index"`
	Term    string `query:"term" doc:"The one term, which may be empty. With no parameter, all terms are read."`
	Prefix  string `query:"prefix" doc:"What the terms start with."`
	From    string `query:"from" doc:"The least term."`
	FromKey string `query:"from_key" doc:"The least key under term or from."`
	To      string `query:"to" doc:"The first term past the range."`
}

// terms asks the query, which tells an empty term from none.
func (p termParams) terms(query url.Values) (table.Range, error) {
	terms := table.Range{Prefix: p.Prefix, From: p.From, To: p.To}
	if !query.Has("term") {
		return terms, nil
	} else if terms != (table.Range{}) {
		return terms, badRequest(errors.New("give either term, or prefix, from and to"))
	}
	return catalog.OneTerm(p.Term), nil
}

// The cursor of an index is the last term and key of a page.
func indexCursor(last jsonl.Entry) string {
	encode := base64.RawURLEncoding.EncodeToString
	return "i" + encode([]byte(*last.Term)) + "." + encode([]byte(last.Key))
}

func parseIndexCursor(cursor string) (term, key string, err error) {
	rest, marked := strings.CutPrefix(cursor, "i")
	first, second, paired := strings.Cut(rest, ".")
	termBytes, termErr := base64.RawURLEncoding.DecodeString(first)
	keyBytes, keyErr := base64.RawURLEncoding.DecodeString(second)
	if !marked || !paired || termErr != nil || keyErr != nil {
		return "", "", badRequest(errors.New("the cursor is not the next of a page of an index"))
	}
	return string(termBytes), string(keyBytes), nil
}

type lookupInput struct {
	termParams
	pageParams
}

func (s *Server) lookup(ctx context.Context, in *lookupInput) (*rawBody, error) {
	terms, err := in.terms(callOf(ctx).query)
	if err != nil {
		return nil, err
	}
	fromKey := in.FromKey
	if in.Cursor != "" {
		term, key, err := parseIndexCursor(in.Cursor)
		if err != nil {
			return nil, err
		}
		if term >= terms.From {
			terms.From, fromKey = term, key+"\x00"
		}
	}
	reader, err := s.reader(ctx, in.readParams)
	if err != nil {
		return nil, err
	}
	return s.fillPage(ctx, in.Table, reader, jsonl.Matches(reader.ScanIndex(ctx, in.Index, terms, fromKey)), in.Limit, indexCursor)
}

type exportIndexInput struct {
	termParams
	exportParams
}

func (s *Server) exportIndex(ctx context.Context, in *exportIndexInput) (*rawBody, error) {
	terms, err := in.terms(callOf(ctx).query)
	if err != nil {
		return nil, err
	}
	reader, err := s.reader(ctx, in.readParams)
	if err != nil {
		return nil, err
	}
	return s.stream(ctx, reader, jsonl.Matches(reader.ScanIndex(ctx, in.Index, terms, in.FromKey)), in.line(jsonl.Entry.Append))
}

type countTermInput struct {
	readParams
	Index string `path:"index"`
	Term  string `query:"term" doc:"The term, which may be empty."`
}

func (s *Server) countTerm(ctx context.Context, in *countTermInput) (*api.Count, error) {
	reader, err := s.reader(ctx, in.readParams)
	if err != nil {
		return nil, err
	} else if !callOf(ctx).query.Has("term") {
		return nil, badRequest(errors.New("give the term to count, as ?term=TERM"))
	}
	rows, err := reader.Count(ctx, in.Index, in.Term)
	if err != nil {
		return nil, err
	}
	position, err := stamp(ctx, reader)
	return &api.Count{Count: rows, Position: position}, err
}
