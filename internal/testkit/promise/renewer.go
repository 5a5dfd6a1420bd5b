package promise

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

const (
	renewerTask = "the writer of deadlines"
	timedKeys   = 6
	// longTTL outlasts any run.
	longTTL = 24 * time.Hour
)

// renewer writes a few keys over and over, with deadlines that are soon, far off or never.
type renewer struct {
	*Run
	log    log.Log
	table  *table.Writer[string]
	choice *rand.Rand
	timed  *Timed
	keys   []string
}

func newRenewer(r *Run, lg log.Log, choice *rand.Rand) *renewer {
	w := &renewer{Run: r, log: lg, table: table.NewWriter(lg, table.String(), table.WriterOptions{}), choice: choice, timed: &r.history.Timed}
	w.timed.Partition, w.timed.Began, w.timed.DaemonsSweep = r.partitions-1, time.Now().UnixMilli(), r.cfg.Remote
	for n := 0; len(w.keys) <= timedKeys; n++ {
		if key := fmt.Sprint(timedPrefix, n); lg.Route(key, r.partitions) == w.timed.Partition {
			w.keys = append(w.keys, key)
		}
	}
	w.timed.Last, w.keys = w.keys[0], w.keys[1:]
	return w
}

// run writes until the run is ending, waits for the sweepers, and then sets [Timed.Last].
func (w *renewer) run() bool {
	for more := true; more; more = sleep(w.ending, w.upTo(w.choice, 8)) {
		write := TimedWrite{Key: w.keys[w.choice.IntN(len(w.keys))]}
		switch w.choice.IntN(6) {
		case 0:
		case 1:
			write.Deadline = time.Now().Add(longTTL).UnixMilli()
		default: // some have passed already, so that sweeps race with renewals
			write.Deadline, write.Brief = time.Now().Add(w.upTo(w.choice, 50)-20*w.cfg.Pace).UnixMilli(), true
		}
		if !w.insist(write) {
			return false
		}
	}
	for !w.ok(renewerTask, w.checkSwept()) {
		if !sleep(w.life, 10*w.cfg.Pace) {
			return false
		}
	}
	return w.insist(TimedWrite{Key: w.timed.Last})
}

func (w *renewer) checkSwept() error {
	rows, err := w.foldLog(w.log)
	soon := time.Now().Add(longTTL / 2).UnixMilli()
	if i := slices.IndexFunc(rows, func(row Row) bool { return row.Deadline != 0 && row.Deadline < soon }); i >= 0 {
		return fmt.Errorf("no sweeper has removed %+v", rows[i])
	}
	return err
}

// insist repeats a write until it is acknowledged, or the run is stopped.
func (w *renewer) insist(write TimedWrite) bool {
	for failures := 1; !w.attempt(write); failures++ {
		if !sleep(w.life, w.upTo(w.choice, 2*min(failures, 20))) {
			return false
		}
	}
	return true
}

func (w *renewer) attempt(write TimedWrite) bool {
	var deadline time.Time
	if write.Deadline != 0 {
		deadline = time.UnixMilli(write.Deadline)
	}
	ctx, cancel := context.WithTimeout(w.life, writeTimeout)
	defer cancel()
	position, err := w.table.Put(ctx, write.Key, valueOf(write.Key, len(w.timed.Writes)+1), table.Deadline(deadline))
	w.ok(renewerTask, err)
	w.record(func() {
		switch {
		case err == nil:
			write.End, w.renewed = position.Offset(w.timed.Partition), position
		case errors.Is(err, log.ErrUnknownOutcome):
			write.Outcome = Unknown
		default:
			write.Outcome = Failed
		}
		w.timed.Writes = append(w.timed.Writes, write)
	})
	return err == nil
}
