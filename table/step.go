package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tabled/tabled/internal/cell"
	"github.com/tabled/tabled/internal/panics"
	"github.com/tabled/tabled/log"
)

// appendCell is the one step from a record to a row, for everything that reads
// records. It returns the row's key, or nil to skip the record, and dst with the
// row's cell. The key is lent as long as the record is. It adds the record's
// kind of key to seen.
func (m *Mapping) appendCell(ctx context.Context, dst []byte, partition int, r *log.Record, seen *keyKinds) (key, cells []byte, err error) {
	if m.Map == nil {
		key, cells = appendUnmapped(dst, partition, r)
		return key, cells, nil
	}
	source := cell.Source{ID: log.EventID{Partition: partition, Offset: r.Offset}, Time: r.Time, Headers: r.Headers}
	key, err = m.call(ctx, r, &source, seen)
	switch {
	case (err != nil || source.Failed) && ctx.Err() != nil:
		return nil, dst, context.Cause(ctx) // the fault may be no more than that
	case err != nil:
		return nil, dst, &mappingError{m.name(), source.ID, err}
	case key == nil:
		return nil, dst, nil
	case r.Key == nil:
		source.LogKey = []byte{}
	case !bytes.Equal(key, r.Key):
		source.LogKey = r.Key
	}
	return key, cell.Append(dst, &source), nil
}

// appendUnmapped is the step of the zero Mapping, which cannot fail.
func appendUnmapped(dst []byte, partition int, r *log.Record) (key, cells []byte) {
	if r.Key == nil {
		return nil, dst
	}
	source := cell.Source{ID: log.EventID{Partition: partition, Offset: r.Offset}, Time: r.Time, Headers: r.Headers, Value: r.Value}
	return r.Key, cell.Append(dst, &source)
}

// call runs the user's function, and puts the value or the row's error in source.
func (m *Mapping) call(ctx context.Context, r *log.Record, source *cell.Source, seen *keyKinds) (key []byte, err error) {
	defer panics.Catch(&err)
	row, err := m.Map(ctx, *r)
	switch {
	case err != nil:
		return nil, err
	case row.Err == nil:
		source.Value = row.Value
	case errors.Is(row.Err, log.ErrUnavailable):
		return nil, row.Err // stored, it would outlast the fault
	default:
		source.Value, source.Failed = []byte(row.Err.Error()), true
	}
	*seen |= keyKindOf(r, &row)
	return row.Key, nil
}

// keyOf returns a record's row key, and waits out passing faults.
func (m *Mapping) keyOf(ctx context.Context, partition int, r *log.Record) ([]byte, error) {
	for pause := minRetryPause; ; pause = min(2*pause, maxRetryPause) {
		key, _, err := m.appendCell(ctx, nil, partition, r, new(keyKinds))
		if !asMappingError(err).stalls() {
			return key, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
	}
}

// name is empty only if there is no mapping.
func (m *Mapping) name() string {
	switch {
	case m.Map == nil:
		return ""
	case m.Name == "":
		return "unnamed"
	}
	return m.Name
}

func (m *Mapping) fingerprint() string {
	if m.Map == nil {
		return ""
	}
	return fmt.Sprintf(" mapping=%q,%q", m.Name, m.Version)
}

// mappingError is a mapping's failure at one record. It matches the mapping's own
// error, but not where that would be taken for news of this log or this view: a
// mapping may well read another.
type mappingError struct {
	mapping string
	at      log.EventID
	cause   error
}

// notOfMappings are the errors that views and their callers act on.
var notOfMappings = []error{
	log.ErrStale, log.ErrClosed, log.ErrNotFound, log.ErrCorrupt, context.Canceled, context.DeadlineExceeded,
	ErrNotReady, ErrBehind, ErrCompacted, ErrOutsideSubset, errClosed, errLoaded, errPartitionsChanged, errStopped,
}

func (e *mappingError) Error() string {
	verb := "stopped"
	if e.stalls() {
		verb = "is waiting"
	}
	return fmt.Sprintf("mapping %q %s at record %v: %v", e.mapping, verb, e.at, e.cause)
}

func (e *mappingError) Is(target error) bool {
	return !slices.Contains(notOfMappings, target) && errors.Is(e.cause, target)
}

func (e *mappingError) As(target any) bool {
	switch target.(type) {
	case **KeyError, **LagError, **SubsetError, *rebuildError:
		return false
	}
	return errors.As(e.cause, target)
}

// asMappingError returns nil for any other error.
func asMappingError(err error) *mappingError {
	e, _ := errors.AsType[*mappingError](err)
	return e
}

func (e *mappingError) stalls() bool { return e != nil && errors.Is(e.cause, log.ErrUnavailable) }
func (e *mappingError) stops() bool  { return e != nil && !e.stalls() }

// passedBy reports whether a reader has got beyond the record.
func (e *mappingError) passedBy(partition int, next log.Offset) bool {
	return e != nil && partition == e.at.Partition && next.Compare(e.at.Offset) > 0
}
