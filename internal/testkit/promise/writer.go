package promise

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

const (
	reusedKeys   = 6 // of a lane, which are set and deleted over and over
	mortalKeys   = 3 // of a lane at one time, which are set once and deleted for good
	writeTimeout = 15 * time.Second
)

// writer writes one lane.
type writer struct {
	*Run
	name   string
	number int
	lane   *Lane
	log    log.Log
	table  *table.Writer[string]
	choice *rand.Rand

	reused, mortal []string
	last           atomic.Pointer[acknowledgement]
}

type acknowledgement struct {
	write    int
	position log.Position
}

func newWriter(r *Run, lg log.Log, lane int) *writer {
	w := &writer{
		Run: r, name: fmt.Sprint("writer ", lane), number: lane, lane: &r.history.Lanes[lane],
		log: lg, table: table.NewWriter(lg, table.String(), table.WriterOptions{}), choice: r.random(lane),
	}
	w.lane.Partition = lane % r.partitions
	w.lane.Head = w.key(rowPrefix, "head", 0)
	for n := range reusedKeys {
		w.reused = append(w.reused, w.key(rowPrefix, "reused", n))
	}
	return w
}

// key returns a key that the log routes to the lane's partition.
func (w *writer) key(prefix, kind string, n int) string {
	for salt := 0; ; salt++ {
		key := fmt.Sprintf("%s%d/%s-%d.%d", prefix, w.number, kind, n, salt)
		if w.log.Route(key, w.partitions) == w.lane.Partition {
			return key
		}
	}
}

func (w *writer) run() bool {
	for {
		write, gone := w.plan()
		for failures := 1; !w.attempt(write); failures++ {
			if !sleep(w.life, w.upTo(w.choice, 2*min(failures, 20))) {
				return false
			}
		}
		w.record(func() { w.deleted = append(w.deleted, gone...) })
		if !sleep(w.ending, w.upTo(w.choice, 2)) {
			return true
		}
	}
}

// plan returns the next write, and the keys that it deletes for good.
func (w *writer) plan() (write Write, gone []string) {
	write.Set = []string{w.lane.Head}
	for _, i := range w.choice.Perm(reusedKeys)[:w.choice.IntN(4)] {
		if w.choice.IntN(3) == 0 {
			write.Delete = append(write.Delete, w.reused[i])
		} else {
			write.Set = append(write.Set, w.reused[i])
		}
	}
	if w.choice.IntN(4) == 0 {
		if len(w.mortal) == mortalKeys {
			gone, w.mortal = w.mortal[:1], w.mortal[1:]
		}
		born := w.key(rowPrefix, "mortal", len(w.lane.Writes)+1)
		w.mortal = append(w.mortal, born)
		write.Set, write.Delete = append(write.Set, born), slices.Concat(write.Delete, gone)
	}
	return write, gone
}

// attempt makes a write, and reports whether it was acknowledged.
func (w *writer) attempt(write Write) bool {
	number := len(w.lane.Writes) + 1
	patch := table.Patch[string]{Set: map[string]string{}, Delete: write.Delete}
	for _, key := range write.Set {
		patch.Set[key] = valueOf(key, number)
	}
	// One lane has no receipts, so that compaction removes whole batches too.
	if w.number > 0 {
		write.Receipt = w.key(receiptPrefix, "write", number)
		patch.Set[write.Receipt] = valueOf(write.Receipt, number)
	}
	timeout := writeTimeout
	if w.choice.IntN(100) == 0 {
		timeout = w.upTo(w.choice, 1) / 8 // a caller who gives up halfway
	}
	ctx, cancel := context.WithTimeout(w.life, timeout)
	defer cancel()
	position, err := w.table.Patch(ctx, patch)
	if w.ok(w.name, err) {
		// Another process would get the position as text.
		parsed, _ := log.ParsePosition(position.String()) // a failure leaves End zero, which is judged
		write.End = parsed.Offset(w.lane.Partition)
		w.last.Store(&acknowledgement{number, parsed})
	}
	w.record(func() {
		switch {
		case err == nil:
			w.counts.Acknowledged++
		case errors.Is(err, log.ErrUnknownOutcome):
			write.Outcome = Unknown
			w.counts.Unknown++
		default:
			write.Outcome = Failed
			w.counts.Failed++
		}
		w.lane.Writes = append(w.lane.Writes, write)
	})
	return err == nil
}
