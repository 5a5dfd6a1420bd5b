package cell

import (
	"strconv"
	"time"
)

// The record headers of expiry. Each holds a deadline in decimal Unix milliseconds.
const (
	// DeadlineHeader is on a value, which is overdue from that time on.
	DeadlineHeader = "tabled-expires"
	// ExpiredHeader marks a sweeper's tombstone.
	ExpiredHeader = "tabled-expired"
)

// Deadline returns when a row is overdue, in Unix milliseconds, or zero for never.
func (c Cell) Deadline() int64 {
	deadline, _ := c.deadline()
	return deadline
}

// OverdueAt reports whether c is a row whose deadline has passed. It reads the clock
// only for a row that has one.
func (c Cell) OverdueAt(now func() time.Time) bool {
	deadline := c.Deadline()
	return deadline != 0 && deadline <= now().UnixMilli()
}

// deadline also reports a header that is no deadline, which means never.
func (c Cell) deadline() (ms int64, malformed bool) {
	if c == nil || c.winner()[0]&(flagHeaders|flagDeleted) != flagHeaders {
		return 0, false
	}
	text, found := c.winner().header(DeadlineHeader)
	if !found {
		return 0, false
	}
	n, err := strconv.ParseUint(string(text), 10, 63)
	if err != nil {
		return 0, true
	}
	return max(int64(n), 1), false
}

// Expired reports whether c is a sweeper's tombstone.
func (c Cell) Expired() (found bool) {
	if c != nil && c.winner()[0]&(flagHeaders|flagDeleted) == flagHeaders|flagDeleted {
		_, found = c.winner().header(ExpiredHeader)
	}
	return found
}

// header returns the last value of a name, in a cell of one source that has headers.
func (c Cell) header(name string) (value []byte, found bool) {
	r := reader(c)
	_, flags := r.id()
	if r.signed(); flags&flagLogKey != 0 {
		r.bytes()
	}
	for range r.number() {
		if key, v := r.bytes(), r.bytes(); string(key) == name {
			value, found = v, true
		}
	}
	return value, found
}
