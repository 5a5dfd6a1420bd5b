package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/engine/store"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// errNotHeld is HTTP's 421, after which the caller asks another host.
func errNotHeld(why string) error {
	problem := api.ProblemOf(table.ErrOutsideSubset)
	problem.Detail = why
	return problem
}

// holder answers one request from a view of this host's.
type holder struct {
	catalog.ShardView
	req  request
	emit func(*frame) bool
}

// answer serves a request of a peer, or of this host itself. It never asks another host.
func (f *Fleet) answer(ctx context.Context, req request, emit func(*frame) bool) error {
	if t := f.tables[req.Table]; t != nil && req.Op == opReport {
		emit(&frame{Report: t.ownReport(ctx), Last: true})
		return nil
	}
	if req.Op == opHosts {
		emit(&frame{Hosts: f.urls(), Last: true})
		return nil
	}
	view, err := f.viewFor(ctx, req)
	if err != nil {
		return err
	}
	switch h := (holder{view, req, emit}); req.Op {
	case opHead:
		return h.last(&frame{}, nil)
	case opGet:
		return h.get()
	case opCount:
		return h.count(ctx)
	case opScan:
		return h.scan(ctx)
	case opLookup:
		return h.lookup(ctx)
	case opWatch:
		return h.watch(ctx)
	case opVerify:
		result, err := view.Verify(ctx, req.Verify)
		return h.last(&frame{Verification: new(api.VerificationOf(result))}, err)
	case opPatch:
		return h.patch(ctx)
	}
	return errNotHeld(fmt.Sprintf("it does not know the request %.40q; upgrade it", req.Op))
}

// viewFor returns the view that a request names, once it is as current as was asked.
func (f *Fleet) viewFor(ctx context.Context, req request) (view catalog.ShardView, err error) {
	t := f.tables[req.Table]
	if t == nil {
		return view, errNotHeld("it does not serve the table")
	}
	l, err := t.current(ctx)
	if err == nil && req.Partitions > l.partitions {
		l, err = t.renew(ctx, l)
	}
	switch number := req.Shard.First; {
	case err != nil:
		return view, err
	case number < 0 || number >= len(l.shards) || l.shards[number].Shard != req.Shard || !l.shards[number].own:
		return view, errNotHeld("it does not hold the shard")
	case req.Settings != l.settings:
		return view, errNotHeld("it has another format or partitioner for the table")
	case req.Index != "" && req.Field != l.shape[catalog.ShapeIndex+req.Index]:
		return view, errNotHeld(fmt.Sprintf("it lacks the index %.80q, or has another field for it", req.Index))
	case req.Op == opPatch && f.cfg.ReadOnly:
		return view, errNotHeld("it takes no writes")
	}
	if view, err = t.view(ctx, req.Shard); err != nil {
		return view, err
	}
	if !view.Engine.Health().Ready {
		return view, table.ErrNotReady
	} else if !req.Fresh && req.AtLeast.IsZero() {
		return view, nil
	}
	ctx, cancel := context.WithTimeout(ctx, req.Wait)
	defer cancel()
	if req.Fresh {
		err = view.Refresh(ctx)
	}
	if err == nil && !req.AtLeast.IsZero() {
		err = view.WaitFor(ctx, req.AtLeast)
	}
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, table.ErrBehind) {
		err = fmt.Errorf("%w: %w", table.ErrBehind, err)
	}
	return view, err
}

func headOf(view catalog.ShardView, state *store.State) *head {
	h := &head{Position: state.Position, Partitions: state.RoutedOver}
	if !state.Rekeyed {
		h.Explaining = view.Engine.Routing.Explaining(state)
	}
	return h
}

// headNow is for a view that has been ready.
func headNow(view catalog.ShardView) *head {
	return headOf(view, view.Engine.Health().Generation.State())
}

// last sends the only frame of an answer, unless there is an error.
func (h holder) last(fr *frame, err error) error {
	if err == nil {
		fr.Head, fr.Last = cmp.Or(fr.Head, headNow(h.ShardView)), true
		h.emit(fr)
	}
	return err
}

func (h holder) count(ctx context.Context) error {
	if h.req.Index != "" {
		rows, err := h.Count(ctx, h.req.Index, string(h.req.Term))
		return h.last(&frame{Count: rows}, err)
	}
	g, err := h.Engine.Generation()
	if err != nil {
		return err
	}
	state := g.State()
	return h.last(&frame{Head: headOf(h.ShardView, state), Count: int(state.Rows)}, nil)
}

func (h holder) lookup(ctx context.Context) error {
	before := headNow(h.ShardView).Position
	return h.stream(func() *frame { return &frame{Head: headNow(h.ShardView), Before: before} }, func(yield func(record, error) bool) {
		for match, err := range h.ScanIndex(ctx, h.req.Index, h.req.keys(), string(h.req.FromKey)) {
			r, err := recordOf(match.Row, err)
			if r.Term = []byte(match.Term); !yield(r, err) {
				return
			}
		}
	})
}

// The frames of a stream grow, since most callers want only a page.
const (
	firstFrameBytes = 4 << 10
	lastFrameBytes  = 256 << 10
)

// stream sends records. It calls first once their snapshot is taken.
func (h holder) stream(first func() *frame, records iter.Seq2[record, error]) error {
	var fr *frame
	size, limit := 0, firstFrameBytes
	for r, err := range records {
		if err != nil {
			return err
		} else if fr == nil {
			fr = first()
		}
		if fr.Records, size = append(fr.Records, r), size+r.size(); size >= limit {
			if !h.emit(fr) {
				return nil
			}
			fr, size, limit = new(frame), 0, min(2*limit, lastFrameBytes)
		}
	}
	if fr == nil {
		fr = first()
	}
	fr.Last = true
	h.emit(fr)
	return nil
}

// watch gives each change a head, so that the caller learns of mixed routing no later than the shard.
func (h holder) watch(ctx context.Context) error {
	if !h.emit(&frame{Head: headNow(h.ShardView)}) {
		return nil
	}
	for change, err := range h.Watch(ctx, table.WatchOptions{Prefix: string(h.req.Prefix), From: h.req.Resume, ChangesOnly: h.req.ChangesOnly}) {
		r, err := recordOf(change.Row, err)
		if err != nil {
			return err
		}
		r.Expired = change.Expired
		fr := &frame{Kind: change.Kind, More: change.More, Records: []record{r}}
		if change.Kind != table.Existing {
			fr.Head = headNow(h.ShardView)
			fr.Head.Position = change.Position
		}
		if !h.emit(fr) {
			break
		}
	}
	return nil
}

// patch puts the write's own error in a frame, which tells it from a refusal to try.
func (h holder) patch(ctx context.Context) error {
	if h.req.Patch == nil {
		return fmt.Errorf("%w: no patch", api.ErrBadRequest)
	}
	patch, conditions, err := h.req.Patch.Decode()
	meta, metaErr := h.req.Patch.Metadata.Decode()
	if err := cmp.Or(err, metaErr); err != nil {
		return fmt.Errorf("%w: %w", api.ErrBadRequest, err)
	} else if len(conditions) == 0 {
		return fmt.Errorf("%w: only conditional writes are forwarded", log.ErrRefused)
	}
	fr := new(frame)
	if fr.Written, err = h.PatchIf(ctx, patch, conditions, meta); err != nil {
		fr.Failure = api.ProblemOf(err)
	}
	return h.last(fr, nil)
}
