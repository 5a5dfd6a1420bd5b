package log

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Offset is a place in one partition. Offsets are ordered, and need not be
// dense. The zero Offset is the start of every partition.
type Offset struct{ ledger, entry, index int64 }

// OffsetAt returns the offset n of a log whose offsets are integers.
func OffsetAt(n int64) Offset { return Offset{index: n} }

// OffsetOf returns the offset of a log that numbers its records in three
// levels. None of them may be negative.
func OffsetOf(ledger, entry, index int64) Offset { return Offset{ledger, entry, index} }

// Parts returns the numbers given to [OffsetOf].
func (o Offset) Parts() (ledger, entry, index int64) { return o.ledger, o.entry, o.index }

// Int64 returns the number given to [OffsetAt].
func (o Offset) Int64() int64 { return o.index }

// Next returns the least offset after o.
func (o Offset) Next() Offset { return Offset{o.ledger, o.entry, o.index + 1} }

// Compare returns -1, 0 or +1 as o is before, at or after p.
func (o Offset) Compare(p Offset) int {
	switch {
	case o.ledger != p.ledger:
		return cmp.Compare(o.ledger, p.ledger)
	case o.entry != p.entry:
		return cmp.Compare(o.entry, p.entry)
	}
	return cmp.Compare(o.index, p.index)
}

// String returns an integer, or three joined by dots.
func (o Offset) String() string {
	if o.ledger == 0 && o.entry == 0 {
		return strconv.FormatInt(o.index, 10)
	}
	return fmt.Sprintf("%d.%d.%d", o.ledger, o.entry, o.index)
}

// MarshalText returns the form of [Offset.String].
func (o Offset) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText reads the form of [Offset.String].
func (o *Offset) UnmarshalText(text []byte) error {
	fields := strings.SplitN(string(text), ".", 4)
	if len(fields) == 1 {
		fields = []string{"0", "0", fields[0]}
	}
	var parts [3]int64
	for i, field := range fields {
		n, err := strconv.ParseUint(field, 10, 63)
		if err != nil || len(fields) != len(parts) {
			return fmt.Errorf("%.40q is not an offset, such as 17 or 4.2.0", text)
		}
		parts[i] = int64(n)
	}
	*o = Offset{parts[0], parts[1], parts[2]}
	return nil
}

// EventID names one record of a log. A row's version is the EventID of the
// record that it came from.
type EventID struct {
	Partition int
	Offset    Offset
}

// ParseEventID reads the form of [EventID.String].
func ParseEventID(text string) (EventID, error) {
	var id EventID
	partition, offset, _ := strings.Cut(text, ":")
	n, err := strconv.ParseUint(partition, 10, 31)
	if err != nil || id.Offset.UnmarshalText([]byte(offset)) != nil {
		return EventID{}, fmt.Errorf("%.40q is not a version; write PARTITION:OFFSET, such as 0:17", text)
	}
	id.Partition = int(n)
	return id, nil
}

// Position returns the position just after the record. It names no log.
func (id EventID) Position() Position {
	return Position{}.With(id.Partition, id.Offset.Next(), "")
}

// String returns the partition and the offset, joined by a colon.
func (id EventID) String() string { return strconv.Itoa(id.Partition) + ":" + id.Offset.String() }

// MarshalText returns the form of [EventID.String].
func (id EventID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads the form of [EventID.String].
func (id *EventID) UnmarshalText(text []byte) error {
	parsed, err := ParseEventID(string(text))
	if err == nil {
		*id = parsed
	}
	return err
}
