package linear

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"
	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/internal/engine/expiry"
	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// expiringRow is a key in the model of expiry. Its deadline is unique in the run, and so
// stands for its value and its version. Zero is an absent row.
type expiringRow int64

// expiryOp is a read, a conditional put or a sweeper's delete.
type expiryOp struct {
	key string
	// now is the caller's clock, which stands still during a call.
	now int64
	// saw is what a read gave, what a put expected, or what a sweeper judged overdue.
	saw, put        expiringRow
	sweep, conflict bool
}

var expiryModel = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byKey := map[string][]porcupine.Operation{}
		for _, op := range history {
			key := op.Input.(expiryOp).key
			byKey[key] = append(byKey[key], op)
		}
		return slices.Collect(maps.Values(byKey))
	},
	Init: func() any { return expiringRow(0) },
	Step: func(state, input, _ any) (bool, any) {
		row, op := state.(expiringRow), input.(expiryOp)
		visible := row
		if int64(row) <= op.now {
			visible = 0
		}
		switch {
		case op.sweep:
			return row == op.saw && visible == 0, expiringRow(0)
		case op.conflict:
			return visible != op.saw, row
		}
		return visible == op.saw, cmp.Or(op.put, row)
	},
}

// expiryRun is the clients and sweepers of one [CheckExpiry].
type expiryRun struct {
	log    log.Log
	began  time.Time
	sweeps atomic.Int64

	mu        sync.Mutex
	history   []porcupine.Operation
	deadlines map[int64]bool
}

func (r *expiryRun) record(op expiryOp, start time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history = append(r.history, porcupine.Operation{Input: op, Call: int64(start), Return: int64(time.Since(r.began))})
}

// CheckExpiry has three clients, whose clocks jump both ways, take and renew a few keys of an
// empty log while two sweepers run. Porcupine then judges all reads, puts and sweeps. In the
// end every row must have been swept, and a listener must have seen each of those expire.
func CheckExpiry(ctx context.Context, lg log.Log, seed uint64, steps int) error {
	r := &expiryRun{log: lg, began: time.Now(), deadlines: map[int64]bool{}}
	view, err := table.Open(ctx, lg, table.String(), table.Options{})
	if err != nil {
		return err
	}
	defer view.Close()
	var expired atomic.Int64
	if _, err := view.Listen(ctx, table.WatchOptions{}, func(c table.Change[string], _ error) {
		if c.Expired {
			expired.Add(1)
		}
	}); err != nil {
		return err
	}
	sweeping, stop := context.WithCancel(ctx)
	var sweepers, clients errgroup.Group
	for range 2 {
		sweepers.Go(func() error { return r.sweep(sweeping) })
	}
	for n := range uint64(3) {
		clients.Go(func() error { return r.client(ctx, rand.New(rand.NewPCG(seed, n)), int64(n), steps) })
	}
	err = clients.Wait()
	for err == nil {
		if err = view.Refresh(ctx); view.Status().Rows == 0 && expired.Load() == r.sweeps.Load() {
			break
		}
		err = cmp.Or(err, backoff.Sleep(ctx, 10*time.Millisecond))
	}
	stop()
	if err = errors.Join(err, sweepers.Wait()); err != nil {
		return fmt.Errorf("with %d rows left, %d swept and %d seen to expire: %w", view.Status().Rows, r.sweeps.Load(), expired.Load(), err)
	}
	if result := porcupine.CheckOperationsTimeout(expiryModel, r.history, time.Minute); result != porcupine.Ok || r.sweeps.Load() == 0 {
		return fmt.Errorf("seed %d: the history of %d calls with %d sweeps is %s", seed, len(r.history), r.sweeps.Load(), result)
	}
	return nil
}

func (r *expiryRun) client(ctx context.Context, random *rand.Rand, number int64, steps int) error {
	var now atomic.Int64
	view, err := table.Open(expiry.WithClock(ctx, func() time.Time { return time.UnixMilli(now.Load()) }), r.log, table.String(), table.Options{})
	if err != nil {
		return err
	}
	defer view.Close()
	w := table.NewWriter(r.log, table.String(), table.WriterOptions{})
	for range steps {
		now.Store(time.Now().UnixMilli() + pick(random, int64(0), 0, 0, 40, -40, 3_600_000, -3_600_000))
		op, start := expiryOp{key: pick(random, keys...), now: now.Load()}, time.Since(r.began)
		if err := view.Refresh(ctx); err != nil {
			return err
		}
		row, found, err := view.Row(op.key)
		if err != nil {
			return err
		}
		condition := table.IfAbsent()
		if found {
			op.saw, condition = expiringRow(row.Deadline.UnixMilli()), table.IfVersion(row.Version)
		}
		r.record(op, start)

		// Some deadlines have passed when they are written, so that sweeps race with renewals.
		op.put, start = r.uniqueDeadline(random.Int64N(60)-40), time.Since(r.began)
		_, err = w.PutIf(ctx, view, op.key, fmt.Sprint(number), condition, table.Deadline(time.UnixMilli(int64(op.put))))
		if op.conflict = errors.Is(err, table.ErrConflict); err != nil && !op.conflict {
			return err
		}
		r.record(op, start)
		time.Sleep(time.Duration(random.IntN(4)) * time.Millisecond)
	}
	return nil
}

// uniqueDeadline returns the latest that is no more than some milliseconds from now.
func (r *expiryRun) uniqueDeadline(offset int64) expiringRow {
	r.mu.Lock()
	defer r.mu.Unlock()
	deadline := time.Now().UnixMilli() + offset
	for r.deadlines[deadline] {
		deadline--
	}
	r.deadlines[deadline] = true
	return expiringRow(deadline)
}

func (r *expiryRun) sweep(ctx context.Context) error {
	view, err := table.Open(ctx, r.log, table.String(), table.Options{})
	if err != nil {
		return err
	}
	defer view.Close()
	before := func(_ context.Context, c table.Commit) error {
		return c.Params.Set("start", time.Since(r.began).String())
	}
	after := func(_ context.Context, c table.Commit) {
		text, _ := c.Params.Get("start")
		start, _ := time.ParseDuration(text)
		for i := 0; i < len(c.Records) && c.Outcome == table.Stored; i++ {
			judged, _ := strconv.ParseInt(string(c.Records[i].Headers[0].Value), 10, 64)
			r.record(expiryOp{key: string(c.Records[i].Key), now: time.Now().UnixMilli(), saw: expiringRow(judged), sweep: true}, start)
			r.sweeps.Add(1)
		}
	}
	w := table.NewWriter(r.log, table.String(), table.WriterOptions{BeforeCommit: []func(context.Context, table.Commit) error{before}, AfterCommit: []func(context.Context, table.Commit){after}})
	if err := w.Sweep(ctx, view, table.SweepOptions{Every: 5 * time.Millisecond, Grace: time.Millisecond}); ctx.Err() == nil {
		return err
	}
	return nil
}
