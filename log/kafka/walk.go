package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tabled/tabled/internal/logio/batch"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/kafka/internal/wire"
)

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction

// fetched is one partition's share of a fetch response. A broker serves it
// from one segment file, so it is one moment's view of its offsets.
type fetched struct {
	data          []byte // whole batches
	next          int64  // past data; or further, if the log has nothing there
	aborted       []abortedTransaction
	start         int64
	stableEnd     int64
	highWatermark int64
	replica       int32
	leaderEnd     sample // zero unless the replica is a follower
	sent          time.Time
	received      time.Time

	buffer *wire.Buffer // holds data
}

// wholeBatches returns data without the cut-off batch that may end it, and the
// offset to fetch next, given the offset that was asked for.
func wholeBatches(data []byte, asked int64) (whole []byte, next int64, err error) {
	size := 0
	for next = asked; size < len(data); {
		h, err := batch.ParseHeader(data[size:])
		if errors.Is(err, batch.ErrShort) || err == nil && h.Size() > len(data)-size {
			break
		}
		if err != nil {
			return nil, 0, fmt.Errorf("offset %d: %w", next, err)
		}
		size += h.Size()
		next = max(next, h.NextOffset())
	}
	return data[:size], next, nil
}

// epochEnd extends end over the batches of an epoch that data starts with.
func epochEnd(data []byte, epoch int32, end int64) int64 {
	for len(data) > 0 {
		h, err := batch.ParseHeader(data)
		if err != nil || h.LeaderEpoch != epoch {
			break
		}
		data, end = data[h.Size():], max(end, h.NextOffset())
	}
	return end
}

// step is one batch as a read-committed consumer sees it.
type step struct {
	records []log.Record
	next    int64
	epoch   int32
	// epochTo is where the response's batches of that epoch end. Looking ahead
	// spares the checkpoint a change at every batch.
	epochTo int64
	// gap reports that the cleaner removed something since the last step.
	gap bool
}

// walker turns fetched bytes into steps. The zero value works, and it does not
// allocate once it is warm.
type walker struct {
	decoder  batch.Decoder
	aborting map[int64]struct{} // producers inside an aborted transaction
}

// walk calls visit with each step of f past the offset next. The step's
// records last until visit returns.
func (w *walker) walk(f *fetched, next int64, visit func(step) error) error {
	clear(w.aborting)
	aborted := f.aborted
	slices.SortFunc(aborted, func(a, b abortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	var epochTo int64
	for data := f.data; len(data) > 0; {
		h, records, err := w.decoder.Decode(data)
		if err != nil {
			return fmt.Errorf("the batch at offset %d: %w", next, err)
		}
		data = data[h.Size():]
		for ; len(aborted) > 0 && aborted[0].FirstOffset < h.NextOffset(); aborted = aborted[1:] {
			if w.aborting == nil {
				w.aborting = map[int64]struct{}{}
			}
			w.aborting[aborted[0].ProducerID] = struct{}{}
		}
		hidden := h.Control()
		if hidden {
			// Any marker ends its producer's transaction, even one that the
			// cleaner has emptied.
			delete(w.aborting, h.ProducerID)
		} else if h.Transactional() {
			_, hidden = w.aborting[h.ProducerID]
		}
		if h.NextOffset() <= next {
			continue
		}
		for len(records) > 0 && records[0].Offset.Int64() < next {
			records = records[1:]
		}
		if h.NextOffset() > epochTo {
			epochTo = epochEnd(data, h.LeaderEpoch, h.NextOffset())
		}
		s := step{next: h.NextOffset(), epoch: h.LeaderEpoch, epochTo: epochTo, gap: h.BaseOffset > next}
		if !hidden {
			s.records, s.gap = records, int64(len(records)) != s.next-next
		}
		if err := visit(s); err != nil {
			return err
		}
		next = s.next
	}
	if f.next > next {
		return visit(step{next: f.next, epoch: noEpoch, gap: true})
	}
	return nil
}
