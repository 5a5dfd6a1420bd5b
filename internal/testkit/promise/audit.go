package promise

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

const auditTask = "the last read of the log"

var errAudited = errors.New("the log was read to its end")

// audit records the log's fold, with none of a view's code.
func (r *Run) audit(lg log.Log) bool {
	for {
		rows, err := r.foldLog(lg)
		if r.ok(auditTask, err) {
			r.record(func() { r.history.Log = rows })
			return true
		}
		if !sleep(r.life, 10*r.cfg.Pace) {
			return false
		}
	}
}

func (r *Run) foldLog(lg log.Log) ([]Row, error) {
	end, err := lg.End(r.life)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	rows, finished := map[string]Row{}, map[int]bool{}
	err = lg.Read(r.life, log.Position{}, nil, func(b *log.Batch) error {
		mu.Lock()
		defer mu.Unlock()
		for _, record := range b.Records {
			if key := string(record.Key); record.Value == nil {
				delete(rows, key)
			} else if record.Key != nil {
				rows[key] = Row{key, writeOf(key, string(record.Value)), log.EventID{Partition: b.Partition, Offset: record.Offset}, deadlineOf(record)}
			}
		}
		// A zero end may be one that the log has forgotten.
		goal := end.Offset(b.Partition)
		if b.Exact && b.Next.Compare(goal) >= 0 && (goal != log.Offset{} || !b.AsOf.IsZero()) {
			finished[b.Partition] = true
		}
		if len(finished) == r.partitions {
			return errAudited
		}
		return nil
	})
	if !errors.Is(err, errAudited) {
		return nil, err
	}
	return slices.SortedFunc(maps.Values(rows), func(a, b Row) int { return strings.Compare(a.Key, b.Key) }), nil
}

func deadlineOf(record log.Record) (deadline int64) {
	for _, h := range record.Headers {
		if h.Key == table.DeadlineHeader {
			deadline, _ = strconv.ParseInt(string(h.Value), 10, 64) // one that is malformed means never
		}
	}
	return deadline
}
