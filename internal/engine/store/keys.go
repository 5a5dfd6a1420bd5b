package store

import "github.com/tabled/tabled/internal/engine/keyshape"

// Keys is what a mapping has told of the log's keys. States share its slices, so copy
// one to change it.
type Keys struct {
	Shapes keyshape.Seen  `json:"shapes,omitempty"`
	Fills  keyshape.Fills `json:"fills,omitempty"`
	// Conflict, unless empty, is why the shapes make the table wrong, and the cure.
	Conflict string `json:"conflict,omitzero"`
	// Unreadable is why one of the keys that could not be read could not.
	Unreadable string `json:"unreadable,omitzero"`
}
