package keyshape

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tabled/tabled/log"
)

// maxShapes bounds the shapes that are told apart.
const maxShapes = 64

// Stamp orders records as rows do: by time, then by partition and offset.
type Stamp struct {
	Millis int64       `json:"ms"`
	ID     log.EventID `json:"id"`
}

// Compare returns the order of two stamps.
func (s Stamp) Compare(other Stamp) int {
	return cmp.Or(cmp.Compare(s.Millis, other.Millis), cmp.Compare(s.ID.Partition, other.ID.Partition), s.ID.Offset.Compare(other.ID.Offset))
}

// Use is what records have shown of one shape.
type Use struct {
	Shape *Shape `json:"shape"`
	ID    uint32 `json:"id"`
	// First and Last are of any record, and LastValue of one that is no tombstone.
	First     Stamp `json:"first"`
	Last      Stamp `json:"last"`
	LastValue Stamp `json:"last_value,omitzero"`
	HasValue  bool  `json:"has_value,omitzero"`
	// Refuted means that a row of this shape has another value than a [Fill] would give it.
	Refuted bool `json:"refuted,omitzero"`
	// Rows counts the live ones, once the log has shown several shapes.
	Rows int64 `json:"rows,omitzero"`
}

// Seen is the shapes of some records' keys. But for its order, it is the same in
// whatever order they were read.
type Seen []Use

// Find returns the use of a shape, or nil.
func (s Seen) Find(id uint32) *Use {
	for i := range s {
		if s[i].ID == id {
			return &s[i]
		}
	}
	return nil
}

// add notes a record, and returns the use of its shape, or nil past the limit.
func (s *Seen) add(shape *Shape, at Stamp, hasValue bool) *Use {
	one := Use{Shape: shape, First: at, Last: at, HasValue: hasValue}
	if hasValue {
		one.LastValue = at
	}
	for i := range *s {
		if use := &(*s)[i]; use.Shape == shape { // which saves a checksum
			use.merge(&one)
			return use
		}
	}
	one.ID = shape.ID()
	use := s.include(&one)
	if use != nil {
		use.Shape = shape
	}
	return use
}

func (s *Seen) include(other *Use) *Use {
	if use := s.Find(other.ID); use != nil {
		use.merge(other)
		return use
	} else if len(*s) == maxShapes {
		return nil
	}
	*s = append(*s, *other)
	return &(*s)[len(*s)-1]
}

func (u *Use) merge(other *Use) {
	if other.First.Compare(u.First) < 0 {
		u.First = other.First
	}
	if other.Last.Compare(u.Last) > 0 {
		u.Last = other.Last
	}
	if other.HasValue && (!u.HasValue || other.LastValue.Compare(u.LastValue) > 0) {
		u.HasValue, u.LastValue = true, other.LastValue
	}
	u.Refuted = u.Refuted || other.Refuted
}

// With returns a copy of s that has seen more.
func (s Seen) With(more Seen) Seen {
	all := slices.Clone(s)
	for i := range more {
		all.include(&more[i])
	}
	return all
}

// Newest returns the shape of the latest value, or nil if there is none.
func (s Seen) Newest() (newest *Use) {
	for i := range s {
		if use := &s[i]; use.HasValue && (newest == nil || use.LastValue.Compare(newest.LastValue) > 0) {
			newest = use
		}
	}
	return newest
}

// Conflict is live rows whose keys the log's later records miss.
type Conflict struct{ Old, New *Use }

// Conflict returns one that makes the table wrong, if there is any. Where a shape has
// values, its tombstones say nothing: they may be those that clear its rows away.
func (s Seen) Conflict() (c Conflict, found bool) {
	for i := range s {
		for j := range s {
			old, next := &s[i], &s[j]
			if old.Rows > 0 && next.misses(old) && (!found || old.ID > c.Old.ID || old == c.Old && next.ID > c.New.ID) {
				c, found = Conflict{old, next}, true
			}
		}
	}
	return c, found
}

// misses reports whether u's records may be about rows that have another shape.
func (u *Use) misses(old *Use) bool {
	switch {
	case u.Shape.keyless(): // no later value shows which row went
		tied := u.Last.Millis == old.First.Millis && u.Last.ID.Partition != old.First.ID.Partition
		return tied || u.Last.Compare(old.First) > 0
	case u.HasValue:
		return u.LastValue.Compare(old.LastValue) > 0 && old.Shape.Conflicts(u.Shape)
	}
	return u.Last.Compare(old.LastValue) > 0 && old.Shape.Conflicts(u.Shape)
}

// Problem describes the conflict.
func (c Conflict) Problem() string {
	if c.New.Shape.keyless() {
		return fmt.Sprintf("the delete at %v has no key, and earlier rows have one, so the log does not say which row went", c.New.Last.ID)
	}
	return fmt.Sprintf("the newest keys have %v, and older rows (%d) have %v, so updates and deletes miss those rows", c.New.Shape, c.Old.Rows, c.Old.Shape)
}

// shared returns the parts of the narrower shape if the other has them all. Fewer might not
// tell rows apart.
func (c Conflict) shared() []string {
	shared := slices.DeleteFunc(slices.Clone(c.Old.Shape.Parts), func(name string) bool { return !slices.Contains(c.New.Shape.Parts, name) })
	if len(shared) != min(len(c.Old.Shape.Parts), len(c.New.Shape.Parts)) {
		return nil
	}
	return shared
}

// SharedParts returns those by which a repair finds the older rows that newer records
// replace, or nil if there can be no repair. A delete whose key has fewer parts may only
// have left out a null, and would match rows that it is not about.
func (c Conflict) SharedParts() []string {
	if c.Old.Shape.Reorders(c.New.Shape) || !c.New.HasValue || c.New.Rows == 0 && len(c.New.Shape.Parts) < len(c.Old.Shape.Parts) {
		return nil
	}
	return c.shared()
}

// Cure tells the way out.
func (c Conflict) Cure() string {
	if c.New.Shape.keyless() {
		return "set the table's REPLICA IDENTITY to FULL, and snapshot it into a new topic; " +
			"if those deletes are of another table, which has no primary key, give --null-keys or set NullKeys"
	}
	if c.Old.Shape.Reorders(c.New.Shape) {
		return fmt.Sprintf("have all producers write the parts in one order; to match them by name, give --key-columns %.200s, or in Go set KeyColumns",
			strings.Join(c.New.Shape.Parts, ","))
	}
	if c.shared() == nil {
		return "fill a new topic from the source, as Debezium does with a new topic.prefix and a snapshot"
	} else if c.SharedParts() == nil {
		return "only deletes have the newest keys: if those lack a column, set the table's REPLICA IDENTITY to FULL and snapshot it into a new topic; " +
			"if the key has changed, have the source send every row again, as a Debezium snapshot does, and then run `tabled doctor` with the table's format and --delete-older-sources"
	}
	return "run `tabled doctor` with the table's format and --delete-older-sources, which deletes the rows that newer records replace; " +
		"if some remain, have the source send every row again, as a Debezium snapshot does, and run it once more, or fill a new topic"
}
