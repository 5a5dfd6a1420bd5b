package fleet

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

const (
	// mixedInterval is how often a watch under mixed routing looks for changes.
	mixedInterval = 200 * time.Millisecond
	// maxResumes bounds the attempts in a row to resume a shard's watch.
	maxResumes = 3
)

var errStopped = errors.New("the watch was stopped")

// watch joins the watches of a table's shards.
//
// While each key has one shard, it passes on the shards' changes. Under mixed routing a record
// can change the table and not its shard, as a tombstone does whose key has a row elsewhere. The
// watch then works in rounds: it asks which keys have new records, and tells their winners.
type watch struct {
	*reader
	opts  table.WatchOptions
	yield func(table.Change[[]byte], error) bool

	position log.Position // of what has been told; zero until the rows have been
	caughtUp bool
}

// Watch gives changes without their old values. It moves to another replica when a host fails.
func (r *reader) Watch(ctx context.Context, opts table.WatchOptions) iter.Seq2[table.Change[[]byte], error] {
	return func(yield func(table.Change[[]byte], error) bool) {
		if err := (&watch{reader: r, opts: opts, yield: yield}).run(ctx); !errors.Is(err, errStopped) {
			yield(table.Change[[]byte]{}, err)
		}
	}
}

func (w *watch) run(ctx context.Context) error {
	if err := w.Ready(ctx); err != nil {
		return err
	}
	if from := w.opts.From; !from.IsZero() {
		l, err := w.layoutFor(ctx, from)
		if err != nil {
			return err
		}
		w.position = log.Start(l.logID).Merge(from)
	}
	for {
		var err error
		if route := w.table.layout.Load().routing(); !w.position.IsZero() && w.position.LogID() != route.logID {
			return fmt.Errorf("%w: %q was deleted and made again; watch again from the rows", log.ErrStale, w.table.name)
		} else if route.mixed {
			err = w.round(ctx, route)
		} else {
			err = w.follow(ctx, route)
		}
		if err != nil && !errors.Is(err, errRerouted) {
			return err
		}
		if err := backoff.Sleep(ctx, mixedInterval); err != nil {
			return err
		}
	}
}

func (w *watch) tell(kind table.ChangeKind, rec *record, more bool) error {
	row, err := rec.row()
	change := table.Change[[]byte]{Kind: kind, Row: row, More: more, Expired: rec.Expired}
	if kind != table.Existing {
		change.Position = w.position
	}
	if !w.yield(change, err) {
		return errStopped
	}
	return nil
}

func (w *watch) tellCaughtUp() error {
	if w.caughtUp {
		return nil
	}
	if w.caughtUp = true; !w.yield(table.Change[[]byte]{Kind: table.CaughtUp, Position: w.position}, nil) {
		return errStopped
	}
	return nil
}

func (w *watch) request(from log.Position) request {
	return request{Op: opWatch, Prefix: []byte(w.opts.Prefix), Resume: from, Fresh: !from.IsZero(), ChangesOnly: w.opts.ChangesOnly}
}

// next returns a shard's next change, unless its head belies the routing.
func (w *watch) next(ctx context.Context, route routing, a *answer) (*frame, error) {
	fr, err := a.nextFrame()
	switch {
	case err != nil:
		return nil, err
	case len(fr.Records) != 1 || fr.Head == nil && fr.Kind != table.Existing:
		return nil, fmt.Errorf("shard %d sent a bad change", a.shard.First)
	case fr.Head != nil:
		err = w.table.learn(ctx, route.layout, a.shard, fr.Head)
	}
	if err == nil && !route.mixed && route.routing().mixed {
		err = errRerouted
	}
	return fr, err
}

// follow passes on the shards' changes, until there is an error.
func (w *watch) follow(ctx context.Context, route routing) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	answers, err := w.readAll(ctx, route, w.request(w.position))
	if err != nil {
		return err
	}
	defer stopAll(answers)
	if w.position.IsZero() {
		err = w.tellRows(ctx, route, answers)
	} else {
		err = w.tellMissed(ctx, route, answers)
	}
	if err == nil {
		err = w.tellCaughtUp()
	}
	if err != nil {
		return err
	}

	var following sync.WaitGroup
	defer following.Wait()
	defer cancel(nil)
	out := &changes{turn: make(chan struct{}, 1), next: make(chan shardChange)}
	for _, a := range answers {
		from := w.position
		following.Go(func() { cancel(w.followShard(ctx, route, a, from, out)) })
	}
	// An added partition may be the only one that changes.
	ticker := time.NewTicker(mixedInterval)
	defer ticker.Stop()
	for err == nil {
		select {
		case c := <-out.next:
			w.position = c.shard.move(w.position, c.Head.Position)
			err = w.tell(c.Kind, &c.Records[0], c.More)
		case <-ticker.C:
			if w.table.layout.Load() != route.layout || route.routing().mixed {
				err = errRerouted
			}
		case <-ctx.Done():
			if err = context.Cause(ctx); w.table.layout.Load() != route.layout {
				err = errRerouted
			}
		}
	}
	return err
}

func (w *watch) tellRows(ctx context.Context, route routing, answers []*answer) error {
	position := log.Start(route.logID)
	var streams []iter.Seq2[record, error]
	for _, a := range answers {
		streams = append(streams, func(yield func(record, error) bool) {
			fr, err := w.next(ctx, route, a)
			for ; err == nil && fr.Kind == table.Existing; fr, err = w.next(ctx, route, a) {
				if !yield(fr.Records[0], nil) {
					return
				}
			}
			if err != nil {
				yield(record{}, err)
			} else {
				position = a.shard.move(position, fr.Head.Position)
			}
		})
	}
	for rec, err := range merge(streams, false) {
		if errors.Is(err, errRerouted) {
			return fmt.Errorf("%w: the table's routing changed while its rows were sent; watch again from the rows", log.ErrStale)
		} else if err == nil {
			err = w.tell(table.Existing, &rec, true)
		}
		if err != nil {
			return err
		}
	}
	w.position = position
	return nil
}

func (w *watch) tellMissed(ctx context.Context, route routing, answers []*answer) error {
	for _, a := range answers {
		for {
			fr, err := w.next(ctx, route, a)
			if err != nil {
				return err
			}
			if w.position = a.shard.move(w.position, fr.Head.Position); fr.Kind == table.CaughtUp {
				break
			}
			if err := w.tell(fr.Kind, &fr.Records[0], fr.More); err != nil {
				return err
			}
		}
	}
	return nil
}

// changes carries those of all shards. A shard has the turn from the first change of a group to its last.
type changes struct {
	turn chan struct{}
	next chan shardChange
}

type shardChange struct {
	*frame
	shard *shard
}

// followShard sends a shard's changes after a position, from one holder after another.
func (w *watch) followShard(ctx context.Context, route routing, a *answer, from log.Position, out *changes) error {
	defer func() { a.stop() }()
	inGroup, resumes := false, 0
	for {
		fr, err := w.next(ctx, route, a)
		if err != nil {
			if resumes++; ctx.Err() != nil || errors.Is(err, errRerouted) || errors.Is(err, log.ErrStale) || resumes > maxResumes {
				return err
			}
			a.stop()
			resumed, err := w.table.ask(ctx, route.layout, a.shard, w.request(from), readPatience)
			if err != nil {
				return err
			}
			a = resumed
			continue
		}
		if resumes = 0; fr.Kind == table.CaughtUp && inGroup {
			return fmt.Errorf("%w: shard %d changed hosts amid changes that belong together; watch again from the rows", log.ErrStale, a.shard.First)
		} else if fr.Kind == table.CaughtUp {
			continue
		}
		if !inGroup {
			select {
			case out.turn <- struct{}{}:
			case <-ctx.Done():
				return nil
			}
		}
		select {
		case out.next <- shardChange{fr, a.shard}:
		case <-ctx.Done():
			return nil
		}
		if from, inGroup = fr.Head.Position, fr.More; !inGroup {
			<-out.turn
		}
	}
}

// round tells, under mixed routing, all that has changed since the watch's position.
func (w *watch) round(ctx context.Context, route routing) error {
	if w.position.IsZero() {
		return w.beginMixed(ctx, route)
	}
	shards := route.shards
	if w.caughtUp {
		heads, err := w.readAll(ctx, route, request{Op: opHead})
		if shards = nil; err != nil {
			return err
		}
		for _, a := range heads {
			if !w.position.Covers(a.Head.Position) {
				shards = append(shards, a.shard)
			}
		}
	}
	keys, to, err := w.changedKeys(ctx, route, shards)
	for i := 0; i < maxResumes && (errors.As(err, new(*unreachableError)) || errors.Is(err, log.ErrClosed)); i++ {
		keys, to, err = w.changedKeys(ctx, route, shards) // a host failed in the midst of its answer
	}
	if err != nil {
		return err
	}
	w.reach(route.layout, to)
	left := len(keys)
	for batch := range slices.Chunk(keys, keysAtOnce) {
		found, err := w.get(ctx, batch)
		if err != nil {
			return err
		}
		for _, key := range batch {
			rec, kind := found[key], table.Delete
			if rec == nil {
				rec = &record{Key: []byte(key)}
			} else if rec.shows() {
				kind = table.Put
			}
			if left--; left == 0 {
				w.position = to
			}
			if err := w.tell(kind, rec, left > 0); err != nil {
				return err
			}
		}
	}
	w.position = to
	return w.tellCaughtUp()
}

func (w *watch) beginMixed(ctx context.Context, route routing) error {
	req := request{Op: opScan, Hidden: true, Prefix: []byte(w.opts.Prefix)}
	if w.opts.ChangesOnly {
		req = request{Op: opHead}
	}
	answers, err := w.readAll(ctx, route, req)
	if err != nil {
		return err
	}
	defer stopAll(answers)
	for rec, err := range winners(merged(answers, false)) {
		if err == nil && rec.shows() {
			err = w.tell(table.Existing, &rec, true)
		}
		if err != nil {
			return err
		}
	}
	w.position = log.Start(route.logID)
	for _, a := range answers {
		w.position = a.shard.move(w.position, a.Head.Position)
	}
	return w.tellCaughtUp()
}

// changedKeys returns the keys that have records in some shards, from the watch's position up to another.
func (w *watch) changedKeys(ctx context.Context, route routing, shards []*shard) (keys []string, to log.Position, err error) {
	answers, err := w.read(ctx, route, shards, func(*shard) request { return w.request(w.position) })
	if err != nil {
		return nil, to, err
	}
	defer stopAll(answers)
	changed, to := map[string]bool{}, w.position
	for _, a := range answers {
		fr, err := w.next(ctx, route, a)
		for ; err == nil && fr.Kind != table.CaughtUp; fr, err = w.next(ctx, route, a) {
			changed[string(fr.Records[0].Key)] = true
		}
		if err != nil {
			return nil, to, err
		}
		to = a.shard.move(to, fr.Head.Position)
	}
	return slices.Sorted(maps.Keys(changed)), to, nil
}
