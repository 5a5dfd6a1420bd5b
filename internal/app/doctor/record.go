package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tabled/tabled/internal/engine/panics"
	"github.com/tabled/tabled/internal/engine/sniff"
	"github.com/tabled/tabled/internal/logio/framing"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// mapRecord gives what a view with the mapping makes of a record.
func mapRecord(ctx context.Context, m table.Mapping, r log.Record) (mapped table.Mapped, err error) {
	if m.Map == nil {
		return table.Mapped{Key: r.Key, Value: r.Value}, nil
	}
	defer panics.Catch(&err)
	return m.Map(ctx, r)
}

// onlyKeys reports whether a mapping is a key format alone.
func onlyKeys(m table.Mapping) bool { return hasKeyFormat(m) && !strings.Contains(m.Name, "+") }

func hasKeyFormat(m table.Mapping) bool { return strings.HasSuffix(m.Name, " keys") }

// isTransient reports whether a mapping's error says nothing of the record.
func isTransient(ctx context.Context, err error) bool {
	return err != nil && (errors.Is(err, log.ErrUnavailable) || ctx.Err() != nil)
}

// outcome is where a record ends up.
type outcome int

const (
	inRow         outcome = iota
	skipped               // it has a key, but the mapping leaves it out
	keyless               // it has none
	keylessChange         // nor has this one, which is Debezium's change of a row
	truncate              // Debezium's event for a TRUNCATE
	nullKey               // its delete with a null in the key
	stop                  // the mapping fails for any other reason
	fates
)

func outcomeOf(m table.Mapping, r log.Record, mapped table.Mapped, err error) outcome {
	switch {
	case errors.Is(err, framing.ErrTruncated), isTruncate(r.Value), isTruncate(mapped.Value):
		return truncate
	case errors.Is(err, framing.ErrNullKey):
		return nullKey
	case err != nil:
		return stop
	case mapped.Key != nil:
		return inRow
	case r.Key != nil, mapped.Control:
		return skipped
	case r.Value == nil || sniff.Operation(r.Value) == "m":
		return keyless
	case strings.HasPrefix(m.Name, sniff.Debezium):
		return keylessChange
	case sniff.Format(nil, r.Value, r.Headers) == sniff.Debezium && !sniff.NeedsRegistry(nil, r.Value, r.Headers):
		return keylessChange // in Avro that is not decoded, it could as well be a TRUNCATE
	}
	return keyless
}

func isTruncate(value []byte) bool {
	return bytes.Contains(value, []byte(`"t"`)) && sniff.Operation(value) == "t"
}

// note is what the census keeps of a value.
type note struct {
	flags  byte
	detail string // of a placeholder or an error, ready to print
}

const (
	looksDebezium = 1 << iota
	looksRegistry
	hasPlaceholder
	isUnreadable
)

func noteOn(m table.Mapping, r log.Record, mapped table.Mapped) (n note) {
	value := mapped.Value
	if mapped.Err != nil {
		value, n = r.Value, note{isUnreadable, clip(mapped.Err)}
		// The format knows of placeholders that were set to another text, too.
		if errors.Is(mapped.Err, framing.ErrPlaceholder) {
			n = note{flags: hasPlaceholder}
		}
	}
	framed := sniff.NeedsRegistry(r.Key, value, r.Headers)
	if column, ok := findPlaceholder(value, framed); ok {
		if n = (note{flags: hasPlaceholder}); column != "" {
			n.detail = fmt.Sprintf("column %.60q", column)
		}
	}
	switch {
	case m.Map == nil || onlyKeys(m):
		if framed {
			n.flags |= looksRegistry
		}
		if sniff.Format(r.Key, value, r.Headers) == sniff.Debezium {
			n.flags |= looksDebezium
		}
	case strings.HasPrefix(m.Name, sniff.Registry) && sniff.Operation(value) != "":
		n.flags |= looksDebezium
	}
	return n
}

func (n note) append(dst []byte) []byte { return append(append(dst, n.flags), n.detail...) }

func readNote(b []byte) note { return note{b[0], string(b[1:])} }

// clip quotes an error, which may hold a record's bytes, at a bounded length.
func clip(err error) string { return fmt.Sprintf("%.500q", err) }
