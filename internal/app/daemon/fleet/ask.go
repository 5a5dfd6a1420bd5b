package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tabled/tabled/internal/app/catalog"
	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

const (
	// firstWait is how long a holder may wait for a position before the next is asked. Each
	// round of the holders doubles it.
	firstWait = time.Second
	// readPatience bounds a read's wait for a replica to reach what another has reached.
	readPatience = 5 * time.Second
	// resumePatience bounds the wait of a watch that resumes, for which a holder must ask the log.
	resumePatience = time.Minute
)

// errRerouted means that answers showed a read to have asked the wrong shards.
var errRerouted = fmt.Errorf("%w: the table's partitions or their routing have just changed; try again", log.ErrUnavailable)

// answer is a holder's answer, whose first frame has come.
type answer struct {
	*frame
	shard *shard
	next  func() (*frame, error, bool)
	stop  func()
}

// records yields those of the answer's frames.
func (a *answer) records(yield func(record, error) bool) {
	for fr := a.frame; ; {
		for _, r := range fr.Records {
			if !yield(r, nil) {
				return
			}
		}
		if fr.Last {
			return
		}
		var err error
		if fr, err = a.nextFrame(); err != nil {
			yield(record{}, fmt.Errorf("the output is incomplete, so read again: %w", err))
			return
		}
	}
}

func (a *answer) nextFrame() (*frame, error) {
	fr, err, ok := a.next()
	if !ok {
		err = log.ErrClosed
	}
	if err != nil {
		return nil, fmt.Errorf("shard %d: %w", a.shard.First, err)
	}
	return fr, nil
}

func stopAll(answers []*answer) {
	for _, a := range answers {
		if a != nil {
			a.stop()
		}
	}
}

// preferred returns a shard's hosts with the likeliest to answer first.
func (t *shardedTable) preferred(s *shard) []*host {
	rank := func(h *host) int {
		held := t.reports[h.number].Load().of(s)
		switch {
		case h.down.Load():
			return 4
		case held == nil || held.Head == nil:
			return 3
		case !held.Current:
			return 2
		case !h.self:
			return 1
		}
		return 0
	}
	hosts := slices.Clone(s.hosts)
	slices.SortStableFunc(hosts, func(a, b *host) int { return cmp.Compare(rank(a), rank(b)) })
	return hosts
}

// holders yields the hosts to ask for a shard. If none of this host's list has it ready, as
// the failure so far tells, those of other lists follow.
func (t *shardedTable) holders(ctx context.Context, s *shard, failure *shardError) iter.Seq[*host] {
	return func(yield func(*host) bool) {
		for _, h := range t.preferred(s) {
			if !yield(h) {
				return
			}
		}
		if failure.kind != nil && !errors.Is(failure.kind, table.ErrNotReady) {
			return
		}
		for _, h := range t.fleet.unlisted(ctx) {
			if !yield(h) {
				return
			}
		}
	}
}

// ask returns the answer of the first host that gives one for a shard. If the holders are
// only behind or loading, it asks again until patience has passed.
func (t *shardedTable) ask(ctx context.Context, l *layout, s *shard, req request, patience time.Duration) (*answer, error) {
	req.Table, req.Shard, req.Partitions, req.Settings, req.Wait = t.name, s.Shard, l.partitions, l.settings, firstWait
	if req.Index != "" {
		req.Field = l.shape[catalog.ShapeIndex+req.Index]
	}
	if !req.Resume.IsZero() {
		patience = resumePatience
	}
	retry := backoff.Backoff{Min: 20 * time.Millisecond, Max: 500 * time.Millisecond}
	for start := time.Now(); ; req.Wait = min(2*req.Wait, time.Minute) {
		failure := shardError{table: t.name, shard: s.First}
		for h := range t.holders(ctx, s, &failure) {
			if h.down.Load() && failure.passes() {
				continue // a holder that is catching up is the better hope
			}
			a, err := t.askHost(ctx, l, s, h, req)
			lost, unreachable := errors.AsType[*unreachableError](err)
			switch {
			case err == nil || errors.Is(err, errRerouted):
				return a, err
			case unreachable && lost.sent && req.Op == opPatch:
				return nil, fmt.Errorf("%w: %s, which holds the key's shard, did not answer: %w", log.ErrUnknownOutcome, h.url, lost.cause)
			case ctx.Err() != nil:
				return nil, fmt.Errorf("shard %d of %q at %s: %w", s.First, t.name, h.url, context.Cause(ctx))
			}
			failure.add(h, err)
		}
		if !failure.passes() || time.Since(start) >= patience || retry.Wait(ctx) != nil {
			return nil, &failure
		}
	}
}

func (t *shardedTable) askHost(ctx context.Context, l *layout, s *shard, h *host, req request) (*answer, error) {
	next, stop := iter.Pull2(t.fleet.call(ctx, h, req))
	fr, err, ok := next()
	switch {
	case err != nil:
	case !ok || fr.Head == nil:
		err = &unreachableError{errors.New("its answer has no head"), true}
	case req.Op != opPatch: // which must not be sent again
		err = t.learn(ctx, l, s, fr.Head)
	}
	if err != nil || fr.Last {
		stop()
	}
	if err != nil {
		return nil, err
	}
	return &answer{fr, s, next, stop}, nil
}

// learn takes in a head, unless it shows that the layout or the holder is out of date.
func (t *shardedTable) learn(ctx context.Context, l *layout, s *shard, h *head) error {
	if l.fits(h) {
		s.learn(h)
		return nil
	}
	if now, err := t.renew(ctx, l); err != nil {
		return err
	} else if now != l {
		return errRerouted
	}
	return errNotHeld("it follows another log of that name; give every host the same --log")
}

// askEach asks shards side by side, and fails unless all answer. The caller stops the answers.
func (t *shardedTable) askEach(ctx context.Context, l *layout, shards []*shard, req func(*shard) request, patience time.Duration) ([]*answer, error) {
	answers, errs := make([]*answer, len(shards)), make([]error, len(shards))
	var asking sync.WaitGroup
	for i, s := range shards {
		ask := func() { answers[i], errs[i] = t.ask(ctx, l, s, req(s), patience) }
		if i < len(shards)-1 {
			asking.Go(ask)
		} else {
			ask()
		}
	}
	asking.Wait()
	err := cmp.Or(errs...)
	if err != nil && t.layout.Load() != l {
		err = errRerouted
	}
	if err != nil {
		stopAll(answers)
		return nil, err
	}
	return answers, nil
}

// shardError tells why no host answered for a shard. It matches the error of a holder, or
// [log.ErrUnavailable] if none was reached.
type shardError struct {
	table   string
	shard   int
	reasons []string
	kind    error
}

func (e *shardError) add(h *host, err error) {
	e.reasons = append(e.reasons, h.url+": "+err.Error())
	if !errors.Is(err, table.ErrOutsideSubset) && !errors.As(err, new(*unreachableError)) && !errors.Is(err, log.ErrClosed) && !e.passes() {
		e.kind = err
	}
}

// passes reports whether a holder is likely to answer soon.
func (e *shardError) passes() bool {
	return errors.Is(e.kind, table.ErrBehind) || errors.Is(e.kind, table.ErrNotReady)
}

func (e *shardError) Error() string {
	return fmt.Sprintf("no host answers for shard %d of %q: %s", e.shard, e.table, strings.Join(e.reasons, "; "))
}

func (e *shardError) Unwrap() error { return cmp.Or(e.kind, log.ErrUnavailable) }
