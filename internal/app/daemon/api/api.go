// Package api holds what the daemon and its clients agree on: the bodies, the
// headers, the limits and the error codes of the HTTP API. docs/http.md
// describes the routes.
package api

import (
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// PositionHeader carries the position of a write, or one that covers all that
// a read returned.
const PositionHeader = "Tabled-Position"

// ExpiresHeader carries the deadline of a row that was read. RecordHeader, which may be
// repeated, gives a write's record a header, as NAME=VALUE with both percent-encoded.
const (
	ExpiresHeader = "Tabled-Expires"
	RecordHeader  = "Tabled-Header"
)

// Limits on one request.
const (
	// MaxBodyBytes bounds a request's body. It holds the largest value of an
	// embedded table, however much of it JSON has to escape.
	MaxBodyBytes = 64 << 20
	// MaxPageRows bounds the rows of a [Page], and the keys of a [GetMany].
	MaxPageRows = 1000
	// MaxRecords bounds the records of a [Records], and the rows of a [Patch].
	MaxRecords = 100_000
	// maxItems bounds the fields and list items of a JSON body, each of which
	// takes far more memory once decoded than its few bytes.
	maxItems = 1_000_000
	// maxPartitions bounds a new table. It is the most that every backend takes.
	maxPartitions = 1024
)

// Tables answers GET /v1/tables.
type Tables struct {
	Tables   []Table `json:"tables" nullable:"false"`
	Writable bool    `json:"writable" doc:"Whether this caller may write."`
	Version  string  `json:"version" doc:"The daemon's version."`
}

// Table is one of [Tables].
type Table struct {
	Name   string        `json:"name"`
	Status *table.Status `json:"status,omitempty" doc:"Absent until the table is first read."`
}

// Create is the body of PUT /v1/tables/T.
type Create struct {
	Partitions         int               `json:"partitions,omitempty" minimum:"0" maximum:"1024" doc:"The default is 1."`
	TombstoneRetention string            `json:"tombstone_retention,omitempty" example:"24h" doc:"How long compaction keeps a tombstone. The default is 24h."`
	Settings           map[string]string `json:"settings,omitempty" doc:"Settings of the topic, by the broker's names for them."`
}

// Shape answers GET /v1/tables/T/shape.
type Shape struct {
	Shape map[string]string `json:"shape" doc:"The format, the indexes and the partitions that the daemon was given for the table."`
}

// Count answers GET /v1/tables/T/count.
type Count struct {
	Count    int          `json:"count"`
	Position log.Position `json:"position"`
}

// Page answers GET /v1/tables/T/rows and /indexes/NAME, and POST /v1/tables/T/get.
type Page struct {
	Rows     []Row        `json:"rows" nullable:"false"`
	Next     string       `json:"next,omitempty" doc:"The cursor of the next page. Absent on the last."`
	Position log.Position `json:"position"`
}

// GetMany is the body of POST /v1/tables/T/get.
type GetMany struct {
	Keys       []string `json:"keys,omitempty"`
	KeysBase64 []Base64 `json:"keys_base64,omitempty"`
}

// Patch is the body of PATCH /v1/tables/T.
type Patch struct {
	Rows       []Pair      `json:"rows" doc:"A null value deletes its key."`
	Conditions []Condition `json:"conditions,omitempty"`
	Metadata
}

// Condition is what a [Patch] expects of one key.
type Condition struct {
	Key
	Version *table.Condition `json:"version" nullable:"false" doc:"A row's version, such as 0:17, or absent."`
}

// Written answers a write to a table.
type Written struct {
	Position log.Position `json:"position"`
}

// Records is the body of POST /v1/tables/T/records.
type Records struct {
	Records []Record `json:"records"`
}

// Stored answers POST /v1/tables/T/records.
type Stored struct {
	Position log.Position `json:"position"`
	Stored   int64        `json:"stored" doc:"How many records the log has acknowledged."`
}

// ExportFailure is the last line of an export that broke off.
type ExportFailure struct {
	Error *Problem `json:"error"`
}
