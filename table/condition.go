package table

import (
	"fmt"
	"time"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/log"
)

// Condition is what a conditional write expects of one key. The zero Condition
// is [IfAbsent].
type Condition struct {
	exists  bool
	version log.EventID
}

// IfAbsent expects that the table does not have the key.
func IfAbsent() Condition { return Condition{} }

// IfVersion expects that the key's [Row.Version] is still version.
func IfVersion(version log.EventID) Condition { return Condition{true, version} }

// Version returns the expected version, or false for [IfAbsent].
func (c Condition) Version() (log.EventID, bool) { return c.version, c.exists }

// String returns the version, or "absent".
func (c Condition) String() string {
	if !c.exists {
		return "absent"
	}
	return c.version.String()
}

// MarshalText returns the form of [Condition.String].
func (c Condition) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads the form of [Condition.String].
func (c *Condition) UnmarshalText(text []byte) error {
	if string(text) == IfAbsent().String() {
		*c = IfAbsent()
		return nil
	}
	version, err := log.ParseEventID(string(text))
	if err != nil {
		return fmt.Errorf("%w, or absent", err)
	}
	*c = IfVersion(version)
	return nil
}

func conditionOf(c cell.Cell, now func() time.Time) Condition {
	if !c.Live() || c.OverdueAt(now) {
		return IfAbsent()
	}
	return IfVersion(c.ID())
}
