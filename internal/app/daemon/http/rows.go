package http

import (
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

func (s *Server) routeRows() {
	page := content(jsonType, schemaOf[api.Page](s))
	handle(s, route{id: "list-rows", method: http.MethodGet, path: tablePath + "/rows", summary: "Read a page of rows, in key order", gives: page}, s.page)
	handle(s, route{id: "get-many", method: http.MethodPost, path: tablePath + "/get", summary: "Read several keys as of one moment", gives: page}, s.getMany)
	handle(s, route{
		id: "export", method: http.MethodGet, path: tablePath + "/export", summary: "Stream the rows as of one moment, as JSON Lines", long: true,
		gives: linesContent(),
	}, s.export)
}

func linesContent() map[string]*huma.MediaType {
	return content(linesType, textSchema(`A row on each line. A stream that fails has {"error":PROBLEM} as its last line, and is cut off.`))
}

// rangeParams select keys. Each may hold any bytes, percent-encoded.
type rangeParams struct {
	readParams
	Prefix  string `query:"prefix" doc:"What the keys start with."`
	From    string `query:"from" doc:"The least key."`
	To      string `query:"to" doc:"The first key past the range."`
	Reverse bool   `query:"reverse" doc:"Give the keys in descending order."`
}

func (p rangeParams) keys() table.Range {
	return table.Range{Prefix: p.Prefix, From: p.From, To: p.To, Reverse: p.Reverse}
}

// tooMuch has the code of a write that is too large, in the words of a read.
func tooMuch(what string) error {
	problem := api.ProblemOf(log.ErrTooLarge)
	problem.Detail = what + "; ask for fewer keys at a time"
	return problem
}
