package fleet

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/table"
)

// keysAtOnce is how many keys of a stream are looked up in every shard together.
const keysAtOnce = 64

// open starts a stream from every shard. req may depend on whether the routing is mixed.
func (r *reader) open(ctx context.Context, req func(mixed bool) request) (route routing, answers []*answer, err error) {
	err = r.routed(func(now routing) (err error) {
		route = now
		answers, err = r.readAll(ctx, route, req(route.mixed))
		return err
	})
	return route, answers, err
}

func merged(answers []*answer, reverse bool) iter.Seq2[record, error] {
	var streams []iter.Seq2[record, error]
	for _, a := range answers {
		streams = append(streams, a.records)
	}
	return merge(streams, reverse)
}

// scan yields each key's winning record, which under mixed routing may be one that does not show.
func (r *reader) scan(ctx context.Context, keys table.Range, bare bool) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		_, answers, err := r.open(ctx, func(mixed bool) request { return request{Op: opScan, Hidden: mixed || bare, Bare: bare}.within(keys) })
		if err != nil {
			yield(record{}, err)
			return
		}
		defer stopAll(answers)
		winners(merged(answers, keys.Reverse))(yield)
	}
}

// Scan reads one snapshot of each shard.
func (r *reader) Scan(ctx context.Context, keys table.Range) iter.Seq2[table.Row[[]byte], error] {
	return func(yield func(table.Row[[]byte], error) bool) {
		for rec, err := range r.scan(ctx, keys, false) {
			if err != nil {
				yield(table.Row[[]byte]{}, err)
			} else if rec.shows() && !yield(rec.row()) {
				return
			}
		}
	}
}

func (r *reader) First(ctx context.Context, count int) (rows []table.Row[[]byte], _ error) {
	for row, err := range r.Scan(ctx, table.Range{}) {
		if err == nil {
			rows = append(rows, row)
		} else if !errors.As(err, new(*table.KeyError)) {
			return nil, err
		}
		if count--; count <= 0 {
			break
		}
	}
	return rows, nil
}

// count adds up the shards' counts. Under mixed routing a key may count in several, so it counts records instead.
func (r *reader) count(ctx context.Context, req request, records iter.Seq2[record, error]) (rows int, err error) {
	err = r.routed(func(route routing) error {
		if rows = 0; !route.mixed {
			answers, err := r.readAll(ctx, route, req)
			for _, a := range answers {
				rows += a.Count
			}
			return err
		}
		for rec, err := range records {
			if err != nil {
				return err
			} else if !rec.Deleted {
				rows++
			}
		}
		return nil
	})
	return rows, err
}

func (r *reader) Len(ctx context.Context) (int, error) {
	return r.count(ctx, request{Op: opCount}, r.scan(ctx, table.Range{}, true))
}

func (r *reader) checkIndex(index string) error {
	if r.table.layout.Load().shape[catalog.ShapeIndex+index] == "" {
		return fmt.Errorf("%w: %.80q", table.ErrNoIndex, index)
	}
	return nil
}

func (r *reader) Count(ctx context.Context, index, term string) (int, error) {
	if err := r.checkIndex(index); err != nil {
		return 0, err
	}
	return r.count(ctx, request{Op: opCount, Index: index, Term: []byte(term)}, r.lookup(ctx, index, catalog.OneTerm(term), ""))
}

func (r *reader) ScanIndex(ctx context.Context, index string, terms table.Range, fromKey string) iter.Seq2[table.Match[[]byte], error] {
	return func(yield func(table.Match[[]byte], error) bool) {
		for rec, err := range r.lookup(ctx, index, terms, fromKey) {
			var row table.Row[[]byte]
			if err == nil {
				row, err = rec.row()
			}
			if !yield(table.Match[[]byte]{Term: string(rec.Term), Row: row}, err) {
				return
			}
		}
	}
}

func (r *reader) lookup(ctx context.Context, index string, terms table.Range, fromKey string) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		if err := r.checkIndex(index); err != nil {
			yield(record{}, err)
			return
		}
		route, answers, err := r.open(ctx, func(bool) request { return request{Op: opLookup, Index: index, FromKey: []byte(fromKey)}.within(terms) })
		if err != nil {
			yield(record{}, err)
			return
		}
		defer stopAll(answers)
		if !route.mixed {
			merged(answers, terms.Reverse)(yield)
			return
		}
		var batch []record
		flush := func() bool {
			kept, err := r.unbeaten(ctx, route, answers, batch)
			for _, rec := range kept {
				if !yield(rec, nil) {
					return false
				}
			}
			if batch = nil; err != nil {
				yield(record{}, err)
			}
			return err == nil
		}
		for rec, err := range merged(answers, terms.Reverse) {
			if err != nil {
				yield(record{}, err)
				return
			}
			if batch = append(batch, rec); len(batch) == keysAtOnce && !flush() {
				return
			}
		}
		flush()
	}
}

// unbeaten drops the matches of a lookup whose keys have a winner in another shard.
func (r *reader) unbeaten(ctx context.Context, route routing, lookups []*answer, matches []record) (kept []record, _ error) {
	if len(matches) == 0 {
		return nil, nil
	}
	req := request{Op: opGet, Bare: true}
	for _, m := range matches {
		req.Keys = append(req.Keys, m.Key)
	}
	answers, err := r.readAll(ctx, route, req)
	if err != nil {
		return nil, err
	}
	type rival struct {
		record
		lookup *answer
	}
	rivals := map[string][]rival{}
	for i, a := range answers {
		for _, rec := range a.Records {
			rivals[string(rec.Key)] = append(rivals[string(rec.Key)], rival{rec, lookups[i]})
		}
	}
	for _, m := range matches {
		beaten, unsure := false, false
		for _, other := range rivals[string(m.Key)] {
			if !other.lookup.shard.Holds(m.Version.Partition) && other.beats(&m) {
				// The lookup may have missed a winner that came after it began.
				seen := other.lookup.Before.Covers(other.Version.Position())
				beaten, unsure = beaten || seen, unsure || !seen
			}
		}
		if !beaten && unsure {
			return nil, fmt.Errorf("%w: key %.200q moved to another shard during the lookup; read again", table.ErrBehind, m.Key)
		} else if !beaten {
			kept = append(kept, m)
		}
	}
	return kept, nil
}
