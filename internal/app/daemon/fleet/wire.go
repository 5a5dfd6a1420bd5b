package fleet

import (
	"cmp"
	"errors"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/logio/partitioner"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// op is what a request asks of a shard.
type op string

const (
	opReport   op = "report" // of all the host's shards
	opHosts    op = "hosts"  // the URLs in the host's list
	opHead     op = "head"
	opGet      op = "get"
	opCount    op = "count"
	opScan     op = "scan"
	opLookup   op = "lookup"
	opWatch    op = "watch"
	opVerify   op = "verify"
	opPatch    op = "patch"
	opSnapshot op = "snapshot" // its answer is the snapshot itself, and no frames
)

// request is the body of a call to a peer. Keys and terms are bytes, since JSON's text is UTF-8.
type request struct {
	Op         op
	Table      string
	Shard      catalog.Shard `json:",omitzero"`
	Partitions int           `json:",omitzero"` // of the caller's layout
	Settings   string        `json:",omitzero"`

	// Wait bounds the holder's wait for AtLeast and Fresh.
	AtLeast log.Position  `json:",omitzero"`
	Fresh   bool          `json:",omitzero"`
	Wait    time.Duration `json:",omitzero"`

	Keys             [][]byte `json:",omitzero"`
	Prefix, From, To []byte   `json:",omitempty"`
	Reverse          bool     `json:",omitzero"`
	// Hidden asks for tombstones and overdue rows too, and Bare for no values.
	Hidden, Bare bool `json:",omitzero"`

	Index, Field  string `json:",omitzero"`
	Term, FromKey []byte `json:",omitempty"`

	Resume      log.Position `json:",omitzero"`
	ChangesOnly bool         `json:",omitzero"`

	Verify table.VerifyOptions `json:",omitzero"`
	Patch  *api.Patch          `json:",omitzero"`
}

func (r request) within(keys table.Range) request {
	r.Prefix, r.From, r.To, r.Reverse = []byte(keys.Prefix), []byte(keys.From), []byte(keys.To), keys.Reverse
	return r
}

func (r request) keys() table.Range {
	return table.Range{Prefix: string(r.Prefix), From: string(r.From), To: string(r.To), Reverse: r.Reverse}
}

// head is where a shard was when it answered, and what it then knew of routing.
type head struct {
	Position log.Position
	// Explaining are the partitioners that give each row's partition, out of Partitions.
	Explaining partitioner.Set
	Partitions int
}

// frame is one line of an answer. The first has a head, unless it is a report, a list of hosts or an error.
type frame struct {
	Head    *head    `json:",omitzero"`
	Records []record `json:",omitzero"`
	Hosts   []string `json:",omitzero"`
	Count   int      `json:",omitzero"`
	// Before is a position that a lookup's snapshot covers. Written is that of a patch.
	Before, Written log.Position `json:",omitzero"`

	Kind table.ChangeKind `json:",omitzero"`
	More bool             `json:",omitzero"`

	Verification *api.Verification `json:",omitzero"`
	Report       *report           `json:",omitzero"`
	// Failure is why a patch that was tried failed, and Error is why a request was not answered.
	Failure, Error *api.Problem `json:",omitzero"`
	// Last ends an answer. One that ends otherwise was cut off.
	Last bool `json:",omitzero"`
}

// record is a key's winning source in one shard.
type record struct {
	Key                 []byte
	Value, LogKey, Term []byte      `json:",omitzero"`
	Headers             [][2][]byte `json:",omitzero"`
	Version             log.EventID
	Time, Deadline      int64   `json:",omitzero"` // in Unix milliseconds
	Unreadable          *string `json:",omitzero"`
	Deleted, Overdue    bool    `json:",omitzero"`
	Expired             bool    `json:",omitzero"`
}

// recordOf takes a row with its error, which it returns unless that is the row's alone.
func recordOf(row table.Row[[]byte], err error) (record, error) {
	r := record{Key: []byte(row.Key), Value: row.Value, LogKey: row.LogKey, Version: row.Version, Time: row.Time.UnixMilli()}
	for _, h := range row.Headers {
		r.Headers = append(r.Headers, [2][]byte{[]byte(h.Key), h.Value})
	}
	if !row.Deadline.IsZero() {
		r.Deadline = row.Deadline.UnixMilli()
	}
	if bad, ok := errors.AsType[*table.KeyError](err); ok {
		r.Key, r.Version, r.Unreadable, err = []byte(bad.Key), bad.Version, new(bad.Err.Error()), nil
	}
	return r, err
}

// row is the reverse of [recordOf].
func (r *record) row() (table.Row[[]byte], error) {
	row := table.Row[[]byte]{Key: string(r.Key), Value: r.Value, LogKey: r.LogKey, Version: r.Version, Time: time.UnixMilli(r.Time)}
	for _, h := range r.Headers {
		row.Headers = append(row.Headers, log.Header{Key: string(h[0]), Value: h[1]})
	}
	if r.Deadline != 0 {
		row.Deadline = time.UnixMilli(r.Deadline)
	}
	if r.Unreadable != nil {
		return row, &table.KeyError{Key: row.Key, Version: r.Version, Err: errors.New(*r.Unreadable)}
	}
	return row, nil
}

func (r *record) shows() bool { return !r.Deleted && !r.Overdue }

func (r *record) size() int {
	size := 64 + len(r.Key) + len(r.Value) + len(r.LogKey) + len(r.Term)
	for _, h := range r.Headers {
		size += len(h[0]) + len(h[1])
	}
	return size
}

// beats is the two-sources rule: the later time wins, and then the higher partition.
func (r *record) beats(other *record) bool {
	return cmp.Or(cmp.Compare(r.Time, other.Time), cmp.Compare(r.Version.Partition, other.Version.Partition)) > 0
}
