package table_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// stagingLog holds its first append until the test lets it go, and stores a
// staged batch as it was when staged.
type stagingLog struct {
	log.Log
	appending, staged chan struct{}
	outcome           chan error
}

func (s *stagingLog) Append(ctx context.Context, partition int, records []log.Record, check log.Check) (log.EventID, error) {
	if string(records[0].Key) == "first" {
		close(s.appending)
		if err := <-s.outcome; err != nil {
			return log.EventID{}, err
		}
	}
	return s.Log.Append(ctx, partition, records, check)
}

func (s *stagingLog) Stages(lg log.Log) bool { return lg == log.Log(s) }

func (s *stagingLog) Stage(partition int, records []log.Record) func(context.Context) (log.EventID, error) {
	records = slices.Clone(records)
	select {
	case s.staged <- struct{}{}:
	default:
	}
	return func(ctx context.Context) (log.EventID, error) { return s.Log.Append(ctx, partition, records, nil) }
}

func TestAStagedBatchWaitsForTheOneBefore(t *testing.T) {
	for _, failure := range []error{nil, log.ErrUnknownOutcome} {
		lg := &stagingLog{newLog(t, 1), make(chan struct{}), make(chan struct{}, 1), make(chan error)}
		pipeline := table.NewWriter(lg, table.String(), table.WriterOptions{}).Pipeline(patient(t))
		large := strings.Repeat("x", 600<<10) // two overflow a batch
		check(t, pipeline.Put("first", "1"))
		receive(t, lg.appending)
		check(t, pipeline.Put("staged", large))
		puts := make(chan error, 2)
		go func() { puts <- pipeline.Put("large", large) }()
		receive(t, lg.staged)
		go func() { puts <- pipeline.Put("small", "it would fit") }()
		if end := must(lg.End(t.Context())); end.Offset(0) != (log.Offset{}) {
			t.Errorf("the log is at %v while its first batch is held", end.Offset(0))
		}
		lg.outcome <- failure
		putErr := errors.Join(receive(t, puts), receive(t, puts))
		_, err := pipeline.Close()

		want := rows{"first": "1", "staged": large, "large": large, "small": "it would fit"}
		if failure != nil {
			want = rows{}
		}
		if !errors.Is(err, failure) || !errors.Is(putErr, failure) || pipeline.Stored() != int64(len(want)) {
			t.Errorf("after %v: the puts gave %v and Close %v, with %d stored", failure, putErr, err, pipeline.Stored())
		}
		expect(t, open(t, lg, table.Options{}), want)
	}
}

// heldLog is a user's wrapper, which replaces Append and inherits Stage.
type heldLog struct {
	*stagingLog
	release  chan struct{}
	appended int
}

func (h *heldLog) Append(_ context.Context, _ int, records []log.Record, _ log.Check) (log.EventID, error) {
	<-h.release
	h.appended += len(records)
	return log.EventID{}, nil
}

func TestAWrappersAppendIsNeverPassedBy(t *testing.T) {
	inner := newLog(t, 1)
	synctest.Test(t, func(t *testing.T) {
		lg := &heldLog{stagingLog: &stagingLog{Log: inner, staged: make(chan struct{}, 1)}, release: make(chan struct{})}
		pipeline := table.NewWriter(lg, table.String(), table.WriterOptions{}).Pipeline(t.Context())
		puts := make(chan error)
		go func() {
			large := strings.Repeat("x", 600<<10)
			puts <- errors.Join(pipeline.Put("a", large), pipeline.Put("b", large), pipeline.Put("c", large))
		}()
		synctest.Wait()
		close(lg.release)
		check(t, <-puts)
		if _, err := pipeline.Close(); err != nil || lg.appended != 3 || len(lg.staged) != 0 {
			t.Errorf("Close = %v; the wrapper saw %d of 3 records, and %d batches were staged", err, lg.appended, len(lg.staged))
		}
	})
}
