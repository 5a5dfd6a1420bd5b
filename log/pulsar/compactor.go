package pulsar

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
)

// compactorRun is the state of the broker's last run on a partition.
type compactorRun struct{ Status, LastError string }

// runCompactor has the broker compact all through an entry, and returns the storage then.
func (p partition) runCompactor(ctx context.Context, through wire.ID) (s *storage, err error) {
	// A broker that is unloading the topic skips the run, and reports the success of
	// an earlier one. One that has nothing new to compact reports no run. So the cursor
	// has the last word. But it stops short of an open transaction, however often it runs.
	const enoughSuccesses, maxRuns = 3, 20
	for runs, successes := 0, 0; runs < maxRuns; runs++ {
		succeeded, err := p.runCompactorOnce(ctx)
		if err != nil {
			return nil, err
		}
		if s, err = p.storageWithRetry(ctx); err != nil {
			return nil, err
		}
		if succeeded {
			successes++
		}
		if !s.horizon().Before(through) || successes == enoughSuccesses {
			return s, nil
		}
	}
	return nil, fmt.Errorf("%w: the broker's compactor does not complete a run of ours on %q; see the broker's log, and try again", log.ErrUnavailable, p.name)
}

// startCompactor reports whether it started a run. It starts none while a read for
// the last is under way, since the broker would then drop what that one compacted.
func (p partition) startCompactor(ctx context.Context) (bool, error) {
	for deadline := time.Now().Add(p.cfg.Timeout); ; {
		var s storage
		if err := p.getWithRetry(ctx, p.name, "internalStats", &s); err != nil {
			return false, err
		}
		if !s.Cursors[compactorCursor].SubscriptionHavePendingRead {
			break
		}
		if err := backoff.Sleep(ctx, 20*time.Millisecond); err != nil || time.Now().After(deadline) {
			return false, err
		}
	}
	err := p.change(ctx, http.MethodPut, p.name, "compaction", "")
	if statusOf(err) == http.StatusConflict {
		return false, nil
	}
	return err == nil, err
}

// runCompactorOnce starts a run and waits for its end. It reports false if the run
// that ended was an earlier one, or was cut short by a move to another broker.
func (p partition) runCompactorOnce(ctx context.Context) (bool, error) {
	ours, err := p.startCompactor(ctx)
	if err != nil {
		return false, err
	}
	progress := runProgress{looked: time.Now()}
	for wait := (backoff.Backoff{Min: 10 * time.Millisecond, Max: time.Second}); ; {
		if err := wait.Wait(ctx); err != nil {
			return false, err
		}
		var run compactorRun
		if err := p.getWithRetry(ctx, p.name, "compaction", &run); err != nil {
			return false, err
		}
		switch run.Status {
		case "RUNNING":
			if err := progress.check(ctx, p); err != nil {
				return false, err
			}
		case "SUCCESS", "NOT_RUN":
			return ours && run.Status == "SUCCESS", nil
		case "ERROR":
			if !ours {
				return false, nil
			}
			return false, fmt.Errorf("%w: the broker's compactor failed on %q; see the broker's log, and try again (%.200q)",
				log.ErrUnavailable, p.name, p.credentials.redact(run.LastError))
		default:
			return false, errors.New(p.admin.peer() + " reports no state of the compactor; check the admin URL")
		}
	}
}

// runProgress finds a run that will never end. The broker can leave one so if its
// subscription is skipped or deleted just as it starts.
type runProgress struct {
	looked   time.Time
	position string
	unmoved  int // looks in a row
}

// check looks at the compactor's cursor once in each timeout.
func (r *runProgress) check(ctx context.Context, p partition) error {
	const patience = 6
	if time.Since(r.looked) < p.cfg.Timeout {
		return nil
	}
	s, err := p.storageWithRetry(ctx)
	if err != nil {
		return err
	}
	r.looked = time.Now()
	if position := s.Cursors[compactorCursor].ReadPosition; position != r.position {
		r.position, r.unmoved = position, 0
	} else if r.unmoved++; r.unmoved == patience {
		return fmt.Errorf("%w: the broker's compactor is stuck on %q, and has read nothing for %v; unload the topic, and if that does not help restart its broker",
			log.ErrUnavailable, p.name, patience*p.cfg.Timeout)
	}
	return nil
}

func (l *Log) getWithRetry(ctx context.Context, partition, resource string, out any) error {
	return retry(ctx, l.cfg.Timeout, func() error { return l.admin.getJSON(ctx, partition, resource, out) })
}

func (p partition) storageWithRetry(ctx context.Context) (s *storage, err error) {
	err = retry(ctx, p.cfg.Timeout, func() error {
		s, err = p.storage(ctx)
		return err
	})
	return s, err
}
