package table_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/tabled/tabled/internal/overlap"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

// eagerLog asks for a pipeline's next batch early. Each append that has its turn
// waits for the test to give its outcome.
type eagerLog struct {
	log.Log
	outcomes chan error
	begun    atomic.Int32
}

func (e *eagerLog) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	e.begun.Add(1)
	turn := overlap.Of(ctx, e)
	if turn.Wait != nil {
		if err := turn.Wait(); err != nil {
			return log.EventID{}, err
		}
	}
	if turn.Sent != nil {
		turn.Sent()
	}
	if err := <-e.outcomes; err != nil {
		return log.EventID{}, err
	}
	return e.Log.Append(ctx, partition, records, check)
}

func TestPipelineOverlapsTwoAppends(t *testing.T) {
	listening := table.WriterOptions{AfterCommit: []func(context.Context, table.Commit){func(context.Context, table.Commit) {}}}
	for name, c := range map[string]struct {
		wrapped bool
		opts    table.WriterOptions
		second  error // the outcome of the second batch
		atOnce  int32
		stored  int64
	}{
		"stored":               {atOnce: 2, stored: 5},
		"refused":              {second: log.ErrRefused, atOnce: 2, stored: 1},
		"in doubt":             {second: log.ErrUnknownOutcome, atOnce: 2, stored: 1},
		"not through wrappers": {wrapped: true, atOnce: 1, stored: 5},
		"not with listeners":   {opts: listening, atOnce: 1, stored: 5},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				eager := &eagerLog{Log: must(memory.New(log.CreateOptions{})), outcomes: make(chan error)}
				var lg log.Log = eager
				if c.wrapped {
					lg = struct{ *eagerLog }{eager}
				}
				pipeline := table.NewWriter(lg, table.String(), c.opts).Pipeline(t.Context())
				large := strings.Repeat("x", 600<<10) // two overflow a batch
				closed := make(chan error)
				go func() {
					for _, key := range []string{"a", "b", "c", "d", "e"} {
						_ = pipeline.Put(key, large) // Close gives the same error
					}
					_, err := pipeline.Close()
					closed <- err
				}()
				for settled, outcome := range []error{nil, c.second} {
					synctest.Wait()
					if got := eager.begun.Load() - int32(settled); got != c.atOnce {
						t.Errorf("after %d batches, %d appends are under way, want %d", settled, got, c.atOnce)
					}
					eager.outcomes <- outcome
				}
				close(eager.outcomes)
				if err := <-closed; !errors.Is(err, c.second) || pipeline.Stored() != c.stored {
					t.Errorf("Close = %v with %d stored, want %v with %d", err, pipeline.Stored(), c.second, c.stored)
				}
				if end := must(lg.End(t.Context())).Offset(0); end != log.OffsetAt(c.stored) {
					t.Errorf("the log ends at %v, want %d", end, c.stored)
				}
			})
		})
	}
}
