package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/logio"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

const (
	// untilDone is the patience of a wait, which only its context bounds.
	untilDone = time.Duration(math.MaxInt64)
	// maxReroutes bounds how often one read starts again.
	maxReroutes = 4
)

// reader reads a table from the holders of its shards.
type reader struct {
	table *shardedTable

	mu sync.Mutex
	// reached is what was read or waited for. It binds each later read, which another replica may answer.
	reached log.Position
}

// Forwards implements [catalog.Forwarding].
func (*reader) Forwards() {}

func (r *reader) bound(l *layout) log.Position {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reached.LogID() != l.logID {
		return log.Position{}
	}
	return r.reached
}

func (r *reader) reach(l *layout, position log.Position) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reached.LogID() != l.logID {
		r.reached = log.Start(l.logID)
	}
	r.reached = position.Merge(r.reached)
}

// routed calls read with the table's routing, and again if that turns out to have changed.
func (r *reader) routed(read func(routing) error) (err error) {
	for range maxReroutes {
		if err = read(r.table.layout.Load().routing()); !errors.Is(err, errRerouted) {
			break
		}
	}
	return err
}

// read asks shards for what is no older than the reader has seen, and fails if their heads belie the routing.
func (r *reader) read(ctx context.Context, route routing, shards []*shard, req func(*shard) request) ([]*answer, error) {
	bound, patience := r.bound(route.layout), time.Duration(0)
	if !bound.IsZero() {
		patience = readPatience
	}
	answers, err := r.table.askEach(ctx, route.layout, shards, func(s *shard) request {
		one := req(s)
		one.AtLeast = s.narrow(bound)
		if logio.Partitions(one.AtLeast) == 0 {
			one.AtLeast = log.Position{}
		}
		return one
	}, patience)
	if err != nil {
		return nil, err
	} else if !route.holds() {
		stopAll(answers)
		return nil, errRerouted
	}
	for _, a := range answers {
		r.reach(route.layout, a.Head.Position)
	}
	return answers, nil
}

func (r *reader) readAll(ctx context.Context, route routing, req request) ([]*answer, error) {
	return r.read(ctx, route, route.shards, func(*shard) request { return req })
}

// await waits for the heads of the shards that needs chooses. If ctx ends first, the error matches late.
func (r *reader) await(ctx context.Context, late error, req request, needs func(*layout, *shard) bool) error {
	err := r.routed(func(route routing) error {
		var shards []*shard
		for _, s := range route.shards {
			if needs(route.layout, s) {
				shards = append(shards, s)
			}
		}
		if len(shards) == 0 {
			return nil
		} else if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		answers, err := r.table.askEach(ctx, route.layout, shards, func(*shard) request { return req }, untilDone)
		for _, a := range answers {
			if req.Fresh {
				r.reach(route.layout, a.Head.Position)
			}
		}
		return err
	})
	if err != nil && ctx.Err() != nil && !errors.Is(err, late) {
		return fmt.Errorf("%w: %w", late, err)
	}
	return err
}

// Ready waits until each shard has been heard of. Until then no key's shard is known.
func (r *reader) Ready(ctx context.Context) error {
	return r.await(ctx, table.ErrNotReady, request{Op: opHead}, func(_ *layout, s *shard) bool { return s.known.Load() == nil })
}

func (r *reader) Refresh(ctx context.Context) error {
	return r.await(ctx, table.ErrBehind, request{Op: opHead, Fresh: true}, func(*layout, *shard) bool { return true })
}

// WaitFor learns the routing as of a position. The holders that answer later reads wait for it themselves.
func (r *reader) WaitFor(ctx context.Context, position log.Position) error {
	if position.IsZero() {
		return nil
	}
	l, err := r.layoutFor(ctx, position)
	if err != nil {
		return err
	}
	err = r.await(ctx, table.ErrBehind, request{Op: opHead, AtLeast: position}, func(_ *layout, s *shard) bool {
		known := s.known.Load()
		return known == nil || !known.Position.Covers(s.narrow(position))
	})
	if err == nil {
		r.reach(l, position)
	}
	return err
}

// layoutFor returns a layout that has all the partitions of a position.
func (r *reader) layoutFor(ctx context.Context, position log.Position) (l *layout, err error) {
	fits := func() bool {
		return cmp.Or(position.LogID(), l.logID) == l.logID && logio.Partitions(position) <= l.partitions
	}
	if l = r.table.layout.Load(); fits() {
		return l, nil
	}
	if l, err = r.table.renew(ctx, l); err != nil {
		return nil, fmt.Errorf("%w: %w", table.ErrBehind, err)
	} else if !fits() {
		return nil, fmt.Errorf("%w: it is a position of another log, or of an earlier %q", log.ErrStale, r.table.name)
	}
	return l, nil
}

// Position covers what the reader has read, and names no other shard. Before any read, it asks every shard.
func (r *reader) Position(ctx context.Context) (position log.Position, err error) {
	err = r.routed(func(route routing) (err error) {
		if r.bound(route.layout).IsZero() {
			if won := r.table.conflict.Load(); won != nil && won.LogID() == route.logID {
				r.reach(route.layout, *won)
			}
			_, err = r.readAll(ctx, route, request{Op: opHead})
		}
		position = r.bound(route.layout)
		return err
	})
	return position, err
}

// get returns the winning record of each key that has one, tombstones too.
func (r *reader) get(ctx context.Context, keys []string) (found map[string]*record, err error) {
	err = r.routed(func(route routing) error {
		asked := map[*shard][][]byte{}
		for _, key := range keys {
			shards := route.shards
			if !route.mixed {
				shards = []*shard{route.shardOf(key)}
			}
			for _, s := range shards {
				asked[s] = append(asked[s], []byte(key))
			}
		}
		answers, err := r.read(ctx, route, slices.Collect(maps.Keys(asked)), func(s *shard) request { return request{Op: opGet, Keys: asked[s]} })
		found = make(map[string]*record, len(keys))
		for _, a := range answers {
			for i := range a.Records {
				if rec, best := &a.Records[i], found[string(a.Records[i].Key)]; best == nil || rec.beats(best) {
					found[string(rec.Key)] = rec
				}
			}
		}
		return err
	})
	return found, err
}

func (r *reader) Row(ctx context.Context, key string) (row table.Row[[]byte], ok bool, err error) {
	found, err := r.get(ctx, []string{key})
	if rec := found[key]; err == nil && rec != nil && rec.shows() {
		row, err = rec.row()
		return row, err == nil, err
	}
	return row, false, err
}

// GetMany reads each shard as of one moment.
func (r *reader) GetMany(ctx context.Context, keys ...string) (map[string]table.Row[[]byte], error) {
	found, err := r.get(ctx, keys)
	if err != nil {
		return nil, err
	}
	rows := make(map[string]table.Row[[]byte], len(found))
	for key, rec := range found {
		if !rec.shows() {
			continue
		}
		if rows[key], err = rec.row(); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// Verify checks one replica of each shard, in turn, since each takes the memory of a load.
func (r *reader) Verify(ctx context.Context, opts table.VerifyOptions) (all table.Verification, err error) {
	err = r.routed(func(route routing) error {
		all = table.Verification{}
		for _, s := range route.shards {
			a, err := r.table.ask(ctx, route.layout, s, request{Op: opVerify, Verify: opts}, 0)
			if err != nil {
				return err
			} else if a.Verification == nil {
				return fmt.Errorf("shard %d sent no verification", s.First)
			}
			one, err := a.Verification.Decode()
			if err != nil {
				return err
			}
			all.Position, all.Rows, all.Differing = all.Position.Merge(s.narrow(one.Position)), all.Rows+one.Rows, all.Differing+one.Differing
			all.Differences = append(all.Differences, one.Differences...)
		}
		return nil
	})
	const usualLimit = 1000
	slices.SortFunc(all.Differences, func(a, b table.Difference) int { return strings.Compare(a.Key, b.Key) })
	all.Differences = all.Differences[:min(len(all.Differences), cmp.Or(max(opts.Limit, 0), usualLimit))]
	return all, err
}
