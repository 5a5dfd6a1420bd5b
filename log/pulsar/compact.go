package pulsar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

const (
	// holdCursor is a durable subscription that keeps the raw log during a compaction.
	holdCursor  = "tabled-compact"
	maxAttempts = 5
	// minGrowth is the least that a partition's raw log grows before a compaction is due.
	minGrowth = 1 * mib
)

// Compact has the broker compact all that was acknowledged before the call, and compares
// the result with the raw log. If they differ, it discards the compacted view and compacts
// again. It then records the ledger as verified, and cold starts use it from there on.
//
// It never discards a compacted view that has the only copy of a row. If such a view
// differs, the error is [log.ErrCorrupt]. It needs [Config.AdminURL], and about 80 bytes
// of memory for each key of one partition.
func (l *Log) Compact(ctx context.Context) error {
	return l.compactIf(ctx, func(context.Context, partition) (bool, error) { return true, nil })
}

// CompactDue is [Log.Compact] for the partitions whose raw log has grown by more than
// their compacted view holds. It compacts only where that can do no harm: the raw log is
// whole and kept for ever, no backlog quota applies, and no run is under way. Without
// [Config.AdminURL] it does nothing.
func (l *Log) CompactDue(ctx context.Context) error {
	if l.admin == nil {
		return nil
	}
	return l.compactIf(ctx, func(ctx context.Context, p partition) (bool, error) { return p.isDue(ctx) })
}

func (l *Log) compactIf(ctx context.Context, wanted func(context.Context, partition) (bool, error)) error {
	ctx, done, err := l.enter(ctx)
	if err != nil {
		return err
	}
	defer done()
	if l.admin == nil {
		return errNeedsAdmin("run the compactor")
	}
	select {
	case l.compacting <- struct{}{}:
		defer func() { <-l.compacting }()
	case <-ctx.Done():
		return l.explain(ctx, ctx.Err())
	}
	top, err := l.describe(ctx)
	if err != nil {
		return err
	}
	// One partition that cannot be repaired must not keep the others from it.
	var failure error
	for n, name := range top.topics {
		p := partition{l, name}
		ok, err := wanted(ctx, p)
		if ok && err == nil {
			err = p.compactHeld(ctx, n, len(top.topics))
		}
		if failure = cmp.Or(failure, err); err != nil && !errors.Is(err, log.ErrCorrupt) {
			break
		}
	}
	return l.explain(ctx, failure)
}

func (p partition) isDue(ctx context.Context) (bool, error) {
	s, err := p.storage(ctx)
	if err != nil || s.TotalSize < minGrowth {
		return false, err
	}
	grown := s.TotalSize
	if verified, err := p.verification(ctx, s); err != nil {
		return false, err
	} else if verified != nil {
		if grown -= verified.rawBytes; grown < max(minGrowth, s.CompactedLedger.Size) {
			return false, nil
		}
	}
	set, err := p.loadPolicies(ctx)
	if err != nil || !set.retention.isForEver() {
		return false, err
	}
	if limited, err := p.hasBacklogQuota(ctx); err != nil || limited {
		return false, err
	}
	var run compactorRun
	if err := p.admin.getJSON(ctx, p.name, "compaction", &run); err != nil || run.Status == "RUNNING" {
		return false, err
	}
	start, err := p.rawStart(ctx)
	if err != nil {
		return false, err
	}
	oldest, err := p.peek(ctx, wholeCompactedView)
	return !oldest.id.Before(start), err
}

// compactHeld keeps the broker from trimming what it has compacted before that is verified.
// The hold stays while the raw log may have the only copy of a row, until a later call.
func (p partition) compactHeld(ctx context.Context, number, partitions int) error {
	var set policies
	err := retry(ctx, p.cfg.Timeout, func() (err error) { set, err = p.loadPolicies(ctx); return err })
	if err != nil {
		return err
	}
	s, err := p.storageWithRetry(ctx)
	if err != nil {
		return err
	}
	if _, err := p.verification(ctx, s); errors.Is(err, log.ErrFormat) {
		return err
	}
	_, wasHeld := s.Cursors[holdCursor]
	held := wasHeld || !set.retention.isForEver()
	if held && !wasHeld {
		err := p.changeCursor(ctx, http.MethodPut, holdCursor, `{"ledgerId":-1,"entryId":-1}`)
		if err != nil && statusOf(err) != http.StatusConflict {
			return err
		}
	}
	damaged := false
	if err = p.recordLoss(ctx, number, &set); err == nil {
		want := newFold(p, number)
		want.keepsEarly = partitions > 1 && set.retention.isForEver()
		damaged, err = p.compact(ctx, want)
	}
	if !held || err != nil && (damaged || wasHeld) {
		return err
	}
	release, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.cfg.Timeout)
	defer cancel()
	failure := p.dropCursor(release, holdCursor)
	if failure != nil && release.Err() != nil {
		failure = fmt.Errorf("%w: the broker does not remove the subscription %s of %q, which keeps the raw log from being trimmed; compact again", log.ErrUnavailable, holdCursor, p.name)
	}
	return cmp.Or(err, failure)
}

// changeCursor makes or removes a subscription. While another process removes it, the
// broker refuses the request or leaves it unanswered.
func (p partition) changeCursor(ctx context.Context, method, resource, body string) error {
	return retry(ctx, p.cfg.WriteTimeout, func() error {
		attempt, cancel := context.WithTimeout(ctx, p.cfg.Timeout/4)
		defer cancel()
		err := p.admin.do(attempt, method, p.name, "subscription/"+resource, []byte(body), nil)
		if statusOf(err) == http.StatusPreconditionFailed {
			return fmt.Errorf("%w: %w", log.ErrUnavailable, err)
		}
		return err
	})
}

func (p partition) dropCursor(ctx context.Context, name string) error {
	if err := p.changeCursor(ctx, http.MethodDelete, name+"?force=true", ""); !errors.Is(err, log.ErrNotFound) {
		return err
	}
	return nil
}

// compact also reports whether it has met a damaged compacted view.
func (p partition) compact(ctx context.Context, want *fold) (damaged bool, err error) {
	// The fold comes first, since the run replaces the compacted view that it may need.
	if err := want.extend(ctx, wire.Latest); err != nil || want.end == (log.Offset{}) {
		return false, err
	}
	for range maxAttempts {
		s, err := p.runCompactor(ctx, wire.IDBefore(want.end))
		if err == nil {
			err = want.extend(ctx, s.horizon())
		}
		if err != nil {
			return damaged, err
		}
		end := want.usableEnd()
		sum, differing, err := want.compare(ctx, end)
		if err != nil {
			return damaged, err
		}
		switch after, err := p.storageWithRetry(ctx); {
		case err != nil:
			return damaged, err
		case after.CompactedLedger.LedgerID != s.CompactedLedger.LedgerID: // someone else's run
			continue
		case differing == 0 && s.isCompacted():
			v := verification{ledger: s.CompactedLedger.LedgerID, end: end, sum: sum, rawBytes: s.TotalSize, partly: want.unverified}
			p.distrusted.Delete(v)
			return damaged, p.change(ctx, http.MethodPut, p.name, "properties", fmt.Sprintf(`{%q:%q}`, verifiedProperty, v))
		}

		damaged = true
		start, err := p.rawStart(ctx)
		if err != nil {
			return damaged, err
		}
		if want.hasRowBefore(start) {
			return damaged, fmt.Errorf("%w: the compacted view of %q differs from the log in %d keys, and cannot be made again since the raw log is trimmed; "+
				"the subscription %s now keeps what remains of that; export the table, import it again, and compact", log.ErrCorrupt, p.name, differing, holdCursor)
		}
		if err := p.dropCursor(ctx, compactorCursor); err != nil {
			return damaged, err
		}
	}
	return damaged, fmt.Errorf("%w: the broker's compactor has not given a right compacted view of %q in %d runs; see the broker's log, and try again", log.ErrUnavailable, p.name, maxAttempts)
}
