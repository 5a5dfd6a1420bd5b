package lease

import (
	"github.com/tabled/tabled/log"
)

// Token is a fencing token: the version of the row that acquired a lease. Each holder of a
// name has a higher one than all before, for as long as the topic lives and the name stays in
// its partition. On Pulsar it has three parts, so it is no single integer.
type Token log.EventID

// Compare returns -1, 0 or 1 as t is lower than, equal to or higher than u.
func (t Token) Compare(u Token) int { return t.Offset.Compare(u.Offset) }

// String returns a text such as "0:17".
func (t Token) String() string { return log.EventID(t).String() }

// MarshalText returns the form of [Token.String].
func (t Token) MarshalText() ([]byte, error) { return log.EventID(t).MarshalText() }

// UnmarshalText reads the form of [Token.String].
func (t *Token) UnmarshalText(text []byte) error { return (*log.EventID)(t).UnmarshalText(text) }
