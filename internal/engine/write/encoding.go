package write

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/logio/framing"
	"github.com/tabled/tabled/log"
)

const (
	// A survey reads about surveyRecords at the end of surveyPartitions partitions.
	surveyRecords    = 32
	surveyPartitions = 2
	surveyTimeout    = 5 * time.Second
	// resurveyAfter is how long a writer goes by a survey that found no record.
	resurveyAfter = time.Minute
)

// survey is what a writer has found of its log's encoding.
type survey struct {
	mu       sync.Mutex
	logID    string
	encoding framing.Encoding
	found    bool
	at       time.Time
}

// encodingAt returns how the newest records are written, which it samples once. A log that
// cannot be sampled, as for want of the right to read, takes any encoding.
func (w *Writer) encodingAt(ctx context.Context, end log.Position) framing.Encoding {
	sampler, ok := w.log.(log.Sampler)
	if !ok || w.opts.AnyEncoding {
		return framing.Encoding{}
	}
	s := &w.survey
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.logID == end.LogID() && (s.found || time.Since(s.at) < resurveyAfter) {
		return s.encoding
	}
	seen := sampleNewest(ctx, sampler, end)
	if ctx.Err() == nil { // or else the next write has to look
		s.logID, s.encoding, s.found, s.at = end.LogID(), seen.Encoding(), seen.Records > 0, time.Now()
	}
	return s.encoding
}

// sampleNewest looks all along the log only if it has none but deletes at its end.
func sampleNewest(ctx context.Context, sampler log.Sampler, end log.Position) *framing.Survey {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	from, chosen := end, 0
	for partition, offset := range end.Offsets() {
		if ledger, entry, index := offset.Parts(); offset != (log.Offset{}) && chosen < surveyPartitions {
			earlier := log.OffsetAt(max(index-surveyRecords, 0))
			if ledger|entry != 0 {
				earlier = log.OffsetOf(ledger, max(entry-surveyRecords, 0), 0)
			}
			from, chosen = from.With(partition, earlier, ""), chosen+1
		}
	}
	var mu sync.Mutex
	var seen framing.Survey
	sample := func(from log.Position) error {
		_, err := sampler.Sample(ctx, from, end, func(partition int, records []log.Record) {
			mu.Lock()
			defer mu.Unlock()
			for i := range records {
				if records[i].Offset.Compare(from.Offset(partition)) >= 0 {
					seen.Add(&records[i])
				}
			}
		})
		return err
	}
	if chosen > 0 && sample(from) == nil && seen.Records == 0 {
		_ = sample(log.Position{}) // the write itself reports what is wrong with the log
	}
	return &seen
}

func (r *routing) checkEncoding(record *log.Record) error {
	if record.Value == nil && framing.Header(record.Headers, cell.ExpiredHeader) != nil {
		return nil // a sweeper deletes the keys that the log has
	}
	if err := r.encoding.Check(record); err != nil {
		return fmt.Errorf("%w: %w; to write it all the same, give --any-encoding or set WriterOptions.AnyEncoding", log.ErrRefused, err)
	}
	return nil
}
