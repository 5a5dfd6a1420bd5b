package catalog

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/tabled/tabled/internal/logio/backoff"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// Schedule says where and how often snapshots are written.
type Schedule struct {
	// To is nil if none are.
	To    table.SnapshotStore
	Every time.Duration
	Keep  int
}

// run writes snapshots of a view until it or ctx ends.
func (s Schedule) run(ctx context.Context, name string, view *table.View[[]byte], logger *slog.Logger) {
	logger = cmp.Or(logger, slog.New(slog.DiscardHandler)).With("table", name, "to", s.To.String())
	retry := backoff.Backoff{Min: min(time.Second, s.Every), Max: s.Every}
	for ctx.Err() == nil {
		wait, err := s.saveIfDue(ctx, view, logger)
		if _, closed := view.Len(); ctx.Err() != nil || errors.Is(closed, log.ErrClosed) || closed != nil && view.Status().State == table.StateFailed {
			return
		}
		if err == nil {
			retry.Reset()
		} else {
			wait = retry.Next()
			logger.Warn("cannot write a snapshot", "error", err, "retry_after", wait)
		}
		// Replicas that started together soon differ, and then only the first finds one due.
		_ = backoff.Sleep(ctx, wait+rand.N(wait/20+1))
	}
}

// saveIfDue returns the time until the next is due. A snapshot from before a restart
// counts, and so does a replica's.
func (s Schedule) saveIfDue(ctx context.Context, view *table.View[[]byte], logger *slog.Logger) (time.Duration, error) {
	if err := view.Ready(ctx); err != nil {
		return 0, err
	}
	stored, err := view.Snapshots(ctx, s.To)
	if err != nil {
		return 0, err
	}
	for _, info := range stored {
		if age := time.Since(info.Time); age >= 0 && age < s.Every {
			return s.Every - age, nil
		}
	}
	info, err := table.SaveSnapshot(ctx, view, s.To, s.Keep)
	if err == nil {
		logger.Info("wrote a snapshot", "snapshot", info.ID, "rows", info.Rows, "bytes", info.Bytes)
	}
	return s.Every, err
}
