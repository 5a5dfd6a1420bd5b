package table

import (
	"github.com/tabled/tabled/internal/cell"
	"github.com/tabled/tabled/log"
)

// appendCell is the one step from a record to a row, on the bulk and the live
// path alike. It returns the row's key, or nil to skip the record, and dst with
// the row's cell.
func appendCell(dst []byte, partition int, r *log.Record) (key, cells []byte) {
	if r.Key == nil {
		return nil, dst
	}
	source := cell.Source{ID: log.EventID{Partition: partition, Offset: r.Offset}, Time: r.Time, Headers: r.Headers, Value: r.Value}
	return r.Key, cell.Append(dst, &source)
}
