package pulsar

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tabled/tabled/log"
)

// Compact has the broker compact all that was acknowledged before the call, and
// waits for it. That removes every tombstone from the compacted view. It needs
// [Config.AdminURL]. If ctx ends first, the broker carries on.
func (l *Log) Compact(ctx context.Context) error {
	ctx, done, err := l.enter(ctx)
	if err != nil {
		return err
	}
	defer done()
	if l.admin == nil {
		return errNeedsAdmin("run the compactor")
	}
	layout, err := l.describe(ctx)
	if err != nil {
		return err
	}
	runs, runCtx := errgroup.WithContext(ctx)
	runs.SetLimit(maxIdleConns)
	for _, partition := range layout.topics {
		runs.Go(func() error { return l.compactPartition(runCtx, partition) })
	}
	if err = runs.Wait(); ctx.Err() != nil {
		return l.explain(ctx, err)
	}
	return err
}

func (l *Log) compactPartition(ctx context.Context, partition string) error {
	var before, after compactorProgress
	if err := l.getPatiently(ctx, partition, "internalStats", &before); err != nil {
		return err
	}
	// A broker that is unloading the topic skips the run, and reports the
	// success of an earlier one, so the cursor has the last word. But it stops
	// short of a transaction's marker or an open transaction, however often it runs.
	const enoughSuccesses, maxRuns = 3, 20
	for runs, successes := 0, 0; successes < enoughSuccesses; runs++ {
		if runs == maxRuns {
			return fmt.Errorf("%w: the broker's compactor does not complete a run of ours on %q; see the broker's log, and try again", log.ErrUnavailable, partition)
		}
		succeeded, err := l.runCompactor(ctx, partition)
		if err != nil {
			return err
		}
		if !succeeded {
			continue
		}
		if err := l.getPatiently(ctx, partition, "internalStats", &after); err != nil {
			return err
		}
		if after.covers(before.LastConfirmedEntry) {
			break
		}
		successes++
	}
	return nil
}

// startCompactor reports whether it started a run. It starts none while a read for
// the last is under way, since the broker would then drop what that one compacted.
func (l *Log) startCompactor(ctx context.Context, partition string) (bool, error) {
	for deadline := time.Now().Add(l.cfg.Timeout); ; {
		var progress compactorProgress
		if err := l.getPatiently(ctx, partition, "internalStats", &progress); err != nil {
			return false, err
		}
		if cursor := progress.Cursors.Compaction; cursor == nil || !cursor.SubscriptionHavePendingRead {
			break
		}
		if err := waitOut(ctx, 20*time.Millisecond); err != nil || time.Now().After(deadline) {
			return false, err
		}
	}
	err := keepTrying(ctx, l.cfg.WriteTimeout, func() error {
		return l.admin.do(ctx, http.MethodPut, partition, "compaction", nil, nil)
	})
	if statusOf(err) == http.StatusConflict {
		return false, nil
	}
	return err == nil, err
}

// runCompactor starts a run and waits for its end. It reports false if the run
// that ended was an earlier one, or was cut short by a move to another broker.
func (l *Log) runCompactor(ctx context.Context, partition string) (bool, error) {
	ours, err := l.startCompactor(ctx, partition)
	if err != nil {
		return false, err
	}
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		if err := waitOut(ctx, pause); err != nil {
			return false, err
		}
		var run struct{ Status, LastError string }
		if err := l.getPatiently(ctx, partition, "compaction", &run); err != nil {
			return false, err
		}
		switch run.Status {
		case "RUNNING":
		case "SUCCESS", "NOT_RUN":
			return ours && run.Status == "SUCCESS", nil
		case "ERROR":
			if !ours {
				return false, nil
			}
			return false, fmt.Errorf("%w: the broker's compactor failed on %q; see the broker's log, and try again (%.200q)",
				log.ErrUnavailable, partition, l.credentials.redact(run.LastError))
		default:
			return false, errors.New(l.admin.peer() + " reports no state of the compactor; check the admin URL")
		}
	}
}

func (l *Log) getPatiently(ctx context.Context, partition, resource string, out any) error {
	return keepTrying(ctx, l.cfg.Timeout, func() error { return l.admin.getJSON(ctx, partition, resource, out) })
}

// compactorProgress is a part of a partition's internalStats. Its places are
// written LEDGER:ENTRY.
type compactorProgress struct {
	LastConfirmedEntry string
	Cursors            struct {
		Compaction *struct {
			MarkDeletePosition          string
			SubscriptionHavePendingRead bool
		} `json:"__compaction"`
	}
}

func (p compactorProgress) covers(place string) bool {
	if p.Cursors.Compaction == nil {
		return false
	}
	var ledger, entry, wantLedger, wantEntry int64
	_, err := fmt.Sscanf(p.Cursors.Compaction.MarkDeletePosition+" "+place, "%d:%d %d:%d", &ledger, &entry, &wantLedger, &wantEntry)
	return err == nil && (ledger > wantLedger || ledger == wantLedger && entry >= wantEntry)
}
