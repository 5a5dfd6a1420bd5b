package pulsar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/pulsar/internal/wire"
	"github.com/tabled/tabled/log/pulsar/internal/wire/pb"
)

// scanPatience is how long a walk waits for an entry before it asks whether
// compaction has removed it.
const scanPatience = 200 * time.Millisecond

func errUnsent(last wire.ID) error {
	return fmt.Errorf("%w: the broker names message %v as the last, and does not send it; "+
		"if it ends a transaction, write once more or upgrade the broker", log.ErrUnavailable, last)
}

// partition is one of a topic's, by its full name.
type partition struct {
	*Log
	name string
}

// source is what a subscription reads.
type source struct {
	start     wire.ID
	compacted bool
}

var (
	wholeRawLog        = source{start: wire.None}
	wholeCompactedView = source{start: wire.None, compacted: true}
)

func (p partition) subscribe(ctx context.Context, from source) (*wire.Consumer, error) {
	conn, err := p.brokers.owner(ctx, p.name)
	if err != nil {
		return nil, err
	}
	to := wire.Subscription{Topic: p.name, Start: from.start, Compacted: from.compacted}
	s, err := conn.Subscribe(ctx, to)
	if refusal, ok := errors.AsType[*wire.Refusal](err); !ok || refusal.Code != pb.Code_TopicNotFound {
		return s, err
	}
	// A broker may put off making a partition until it is first used.
	if top, describeErr := p.describe(ctx); describeErr != nil || p.name == p.topic.String() || !slices.Contains(top.topics, p.name) {
		return nil, cmp.Or(describeErr, err)
	}
	to.Create = true
	return conn.Subscribe(ctx, to)
}

// status returns that of a new subscription.
func (p partition) status(ctx context.Context, from source) (wire.Status, error) {
	s, err := p.subscribe(ctx, from)
	if err != nil {
		return wire.Status{}, err
	}
	defer s.Close()
	return s.Status(ctx)
}

// lastStored returns the place after which the next entry will be stored. It
// outlives a trim, and an unload moves it to the start of a new ledger.
func (p partition) lastStored(ctx context.Context) (wire.ID, error) {
	status, err := p.status(ctx, source{start: wire.Latest})
	return status.MarkDelete, err
}

// rawLog is a subscription to all of a partition's raw log.
type rawLog struct {
	*wire.Consumer
	// start is the least ID that the raw log has, or will have.
	start wire.ID
	end   log.Offset
}

// openRawLog subscribes to the raw log, and finds where that starts.
//
// A subscription to an empty raw log starts in the last ledger that was trimmed, and a write
// may follow before its end is asked for. So a start in an earlier ledger than the end counts
// only once a second subscription, made when the raw log had that end, has it too.
func (p partition) openRawLog(ctx context.Context) (rawLog, error) {
	for earlier := wire.Latest; ; {
		raw, err := p.subscribeToRawLog(ctx)
		if err != nil || raw.end == (log.Offset{}) || raw.start.Ledger == wire.IDBefore(raw.end).Ledger || raw.start == earlier {
			return raw, err
		}
		earlier = raw.start
		raw.Close()
	}
}

func (p partition) subscribeToRawLog(ctx context.Context) (raw rawLog, err error) {
	if raw.Consumer, err = p.subscribe(ctx, wholeRawLog); err != nil {
		return raw, err
	}
	status, err := raw.Status(ctx)
	raw.start = status.MarkDelete.Next()
	if err == nil && status.End == (log.Offset{}) {
		var stored wire.ID
		if stored, err = p.lastStored(ctx); err == nil {
			if status, err = raw.Status(ctx); status.End == (log.Offset{}) {
				raw.start = stored.Next() // it is still empty, so all through there is gone
			}
		}
	}
	if raw.end = status.End; err != nil {
		raw.Close()
	}
	return raw, err
}

func (p partition) rawStart(ctx context.Context) (wire.ID, error) {
	raw, err := p.openRawLog(ctx)
	if err == nil {
		raw.Close()
	}
	return raw.start, err
}

// walk lends visit each entry of a new subscription, until it reports false or the
// subscription has no more.
func (p partition) walk(ctx context.Context, from source, visit func(*wire.Entry) (bool, error)) error {
	s, err := p.subscribe(ctx, from)
	if err != nil {
		return err
	}
	defer s.Close()
	timer := time.NewTimer(scanPatience)
	defer timer.Stop()
	for at, heard := wire.None, time.Now(); ; {
		// Compaction can move the end back, so it is asked for again at each lull.
		status, err := s.Status(ctx)
		last := wire.IDBefore(status.End)
		if err != nil || !at.Before(last) || last.Before(from.start) {
			return err
		}
		if time.Since(heard) > p.cfg.Timeout+pollEvery {
			return errUnsent(last)
		}
		for at.Before(last) {
			timer.Reset(scanPatience)
			e, err := s.Next(ctx, timer.C, nil)
			if err != nil {
				return err
			}
			if e == nil {
				break
			}
			if !at.Before(e.ID) {
				return errWentBack(at, e.ID)
			}
			if more, err := visit(e); err != nil || !more {
				return err
			}
			at, heard = e.ID, time.Now()
		}
	}
}

func errWentBack(from, to wire.ID) error {
	return fmt.Errorf("%w: the broker went back from message %v to %v", log.ErrUnavailable, from, to)
}

// walkRecords is walk for the entries before a limit, with their records.
func (p partition) walkRecords(ctx context.Context, from source, limit wire.ID, visit func(*wire.Entry, []log.Record) error) error {
	return p.walk(ctx, from, func(e *wire.Entry) (bool, error) {
		if !e.ID.Before(limit) {
			return false, nil
		}
		records, err := p.records(e)
		if err == nil && len(records) > 0 {
			err = visit(e, records)
		}
		return e.ID.Next() != limit, err
	})
}

func (p partition) records(e *wire.Entry) ([]log.Record, error) {
	return e.Records(p.versions.name(e.SchemaVersion()))
}

// header is an entry without its records.
type header struct {
	id       wire.ID
	stamp    uint32
	sequence uint64
}

// peek returns the first entry of a source, or one whose ID is after all others.
func (p partition) peek(ctx context.Context, from source) (header, error) {
	first := header{id: wire.Latest}
	err := p.walk(ctx, from, func(e *wire.Entry) (bool, error) {
		first = header{e.ID, e.Stamp(), e.Sequence()}
		return false, nil
	})
	return first, err
}
