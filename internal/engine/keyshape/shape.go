// Package keyshape knows keys that are made of named parts: their text, and what
// follows when a log's keys change their parts.
//
// A key that gains or loses a part no longer meets the row that it had. Where the new
// part has a default, a [Fill] gives the old keys the new shape. Otherwise [Seen] says
// that the table is wrong for as long as rows of the old shape live.
package keyshape

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
)

// Shape is the type KeyShape of package table.
type Shape struct {
	Type     string            `json:"type,omitzero"`
	Parts    []string          `json:"parts"`
	Defaults map[string]string `json:"defaults,omitempty"`
}

// ID stands for a shape in a cell. It is never zero.
func (s *Shape) ID() uint32 {
	return max(crc32.ChecksumIEEE(fmt.Appendf(nil, "%q%q%q", s.Type, s.Parts, s.Defaults)), 1)
}

func (s *Shape) String() string {
	if slices.Equal(s.Parts, []string{""}) {
		return "one part"
	}
	return fmt.Sprintf("the parts %.200q", strings.Join(s.Parts, ","))
}

// keyless reports whether it is the shape of a delete that has no key at all.
func (s *Shape) keyless() bool { return len(s.Parts) == 0 }

// Reorders reports whether two shapes differ only in the order of their parts.
func (s *Shape) Reorders(other *Shape) bool {
	return !slices.Equal(s.Parts, other.Parts) && slices.Equal(slices.Sorted(slices.Values(s.Parts)), slices.Sorted(slices.Values(other.Parts)))
}

// Conflicts reports whether one row has different keys in two shapes. A part that
// only has another name leaves the key as it is.
func (s *Shape) Conflicts(other *Shape) bool {
	if s.Type != other.Type {
		return false
	}
	for i, name := range s.Parts {
		if at := slices.Index(other.Parts, name); at >= 0 && at != i {
			return true
		}
	}
	return len(s.Parts) != len(other.Parts)
}

// Project returns a tuple of the named parts of a key of this shape. A part that the
// shape lacks is taken from others.
func (s *Shape) Project(key []byte, names []string, others map[string]string) []byte {
	parts := []string{string(AppendEscaped(nil, string(key)))}
	if len(s.Parts) > 1 {
		parts = Split(string(key))
	}
	projected := make([]string, len(names))
	for i, name := range names {
		if at := slices.Index(s.Parts, name); at >= 0 && at < len(parts) {
			projected[i] = parts[at]
		} else {
			projected[i] = others[name]
		}
	}
	return []byte(strings.Join(projected, ","))
}
