package http

import (
	"context"
	"fmt"

	"github.com/tabled/tabled/internal/app/daemon/api"
	"github.com/tabled/tabled/internal/app/rowio/jsonl"
)

// takeTurn waits until few enough reads are taking rows from a table. A row's
// size is unknown until it is in memory, so this bounds what [Server.hold] cannot
// yet count. Call done before writing to the client.
func (s *Server) takeTurn(ctx context.Context, name string) (done func(), err error) {
	t := s.load.of(name)
	if !t.turns.TryAcquire(1) { // which leaves a lazyDeadline unstarted
		await(ctx, "other reads of the table to finish")
		if err := t.turns.Acquire(ctx, 1); err != nil {
			return nil, err
		}
	}
	await(ctx, "the view to give its rows")
	return func() { t.turns.Release(1) }, nil
}

// share is what an answer takes of the limit on all answers. A small one takes
// none, so that large ones cannot shut it out.
func (s *Server) share(size int) int64 {
	if size <= pieceBytes {
		return 0
	}
	return min(int64(size), s.limits.allAnswerBytes)
}

// hold counts the answer, which has grown to size, until its request ends.
func (s *Server) hold(ctx context.Context, size int) error {
	c := callOf(ctx)
	if more := s.share(size) - c.held; more > 0 {
		if !s.load.answerBytes.TryAcquire(more) {
			return fmt.Errorf("%w with large answers; try again shortly", api.ErrBusy)
		}
		c.held += more
	}
	return nil
}

// holdWhile counts one row of a stream during send. It waits for room, since a
// stream is costly to start again.
func (s *Server) holdWhile(ctx context.Context, row jsonl.Entry, send func()) error {
	var share int64
	// Most rows are too short to count however they are escaped, and go unmeasured.
	if len(row.Headers) > 0 || row.Unreadable != nil || row.Term != nil || (len(row.Key)+len(row.LogKey)+len(row.Value))*len(`\u0000`) > pieceBytes {
		share = s.share(encodedBytes(row))
	}
	if share > 0 {
		if err := s.load.answerBytes.Acquire(ctx, share); err != nil {
			return err
		}
		defer s.load.answerBytes.Release(share)
	}
	send()
	return nil
}

// frameBytes is room for what [encodedBytes] leaves out of a row: the names of
// its fields, its version and its times.
const frameBytes = 232

// encodedBytes is what the parts of a row that have no fixed size take in JSON.
func encodedBytes(row jsonl.Entry) int {
	size := jsonl.EncodedLen([]byte(row.Key)) + jsonl.EncodedLen(row.Value)
	if row.LogKey != nil {
		size += len(`,"log_key_base64":""`) + jsonl.EncodedLen(row.LogKey)
	}
	if row.Term != nil {
		size += len(`,"term_base64":""`) + jsonl.EncodedLen([]byte(*row.Term))
	}
	if row.Unreadable != nil {
		size += jsonl.EncodedLen([]byte(row.Unreadable.Error()))
	}
	for _, header := range row.Headers {
		size += len(`{"key_base64":"","value_base64":""},`) + jsonl.EncodedLen([]byte(header.Key)) + jsonl.EncodedLen(header.Value)
	}
	return size
}
