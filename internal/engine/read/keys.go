package read

import (
	"fmt"

	"github.com/tabled/tabled/internal/engine/errs"
	"github.com/tabled/tabled/internal/engine/store"
)

// CheckKeys returns an error for a table that its keys make wrong, or that is empty only
// for want of them.
func CheckKeys(state *store.State) error {
	switch {
	case state.Keys.Conflict != "":
		return fmt.Errorf("%w: in %q %s", errs.ErrMixedKeys, state.Name, state.Keys.Conflict)
	case state.SawKey:
		return nil
	case state.Keys.Unreadable != "" && state.Rows > 0:
		return fmt.Errorf("%w: none of the %d keys of %q can be read: %s", errs.ErrNoKeys, state.Rows, state.Name, state.Keys.Unreadable)
	case state.SawKeyless:
		return fmt.Errorf("%w: none of the %d records of %q has a key; produce them with keys, or take a key from each value with a mapping, "+
			"as --format debezium --key-columns does", errs.ErrNoKeys, state.Keyless-state.Control, state.Name)
	}
	return nil
}
