package statestore

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tabled/tabled/log"
)

// routedLog is a log as the writer of a state table must see it.
type routedLog struct {
	log.Log
	pinned atomic.Int64 // the pin's partition count; set before any component is written
}

// Route keeps all the rows of a component in one partition, for good.
func (l *routedLog) Route(key string, _ int) int {
	if key == pinKey {
		return 0
	}
	name, _, _ := strings.Cut(key, "/")
	return l.Log.Route(name, int(l.pinned.Load()))
}

// Append puts the header last, so that its event closes the write, and has the
// write's event ID.
func (l *routedLog) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	if i := slices.IndexFunc(records, func(r log.Record) bool { return isHeaderKey(string(r.Key)) }); i >= 0 {
		records = slices.Concat(records[:i], records[i+1:], records[i:i+1])
	}
	return l.Log.Append(ctx, partition, records, check)
}
