package keyshape

import (
	"slices"

	"github.com/tidwall/gjson"
)

// Fill gives the keys of one shape the parts of a wider one, from that one's defaults.
type Fill struct {
	From *Shape `json:"from"`
	To   *Shape `json:"to"`
	// Refuted means that the defaults are wrong for some row, so the keys stay as they are.
	Refuted bool `json:"refuted,omitzero"`
}

// Fills are what a view has learnt to do with its log's keys. They are never changed.
type Fills []Fill

func (f Fills) from(shape *Shape) int {
	return slices.IndexFunc(f, func(fill Fill) bool {
		return fill.From.Type == shape.Type && slices.Equal(fill.From.Parts, shape.Parts)
	})
}

// Record is a mapped record whose key has a shape.
type Record struct {
	Shape *Shape
	// Row is nil for a delete, and Tombstone means that the record had no value at all.
	Key, Row  []byte
	Tombstone bool
	At        Stamp
}

// Apply returns a record's key once it is filled, and the ID of its shape then. It notes the
// record in seen.
func (f Fills) Apply(r Record, seen *Seen) (key []byte, id uint32) {
	for i := f.from(r.Shape); i >= 0 && !f[i].Refuted; i = f.from(r.Shape) {
		if contradicts(r.Row, r.Shape, f[i].To) {
			if use := seen.add(r.Shape, r.At, true); use != nil {
				use.Refuted = true
			}
		}
		r.Key, r.Shape = r.Shape.Project(r.Key, f[i].To.Parts, f[i].To.Defaults), f[i].To
	}
	if use := seen.add(r.Shape, r.At, !r.Tombstone); use != nil {
		id = use.ID
	}
	return r.Key, id
}

// contradicts reports whether a row in JSON has a column that its key lacks, with another
// value than the default. The column was then there before it joined the key.
func contradicts(row []byte, from, to *Shape) (differs bool) {
	gjson.ParseBytes(row).ForEach(func(name, v gjson.Result) bool {
		if text, ok := to.Defaults[name.Str]; ok && !slices.Contains(from.Parts, name.Str) {
			differs = v.Type == gjson.Null && text != Null || v.Type != gjson.Null && text != string(AppendEscaped(nil, v.String()))
		}
		return !differs
	})
	return differs
}

// Learn returns the fills that some records call for, and whether they differ from f. A
// shape is filled only into one that came after it: a key that has lost a part may have had
// any value there.
func (f Fills) Learn(seen Seen) (next Fills, changed bool) {
	next = slices.Clone(f)
	for _, use := range seen {
		if i := next.from(use.Shape); i >= 0 {
			if use.Refuted && !next[i].Refuted {
				next[i].Refuted, changed = true, true
			}
			continue
		}
		var to *Use
		for i := range seen {
			wider := &seen[i]
			if use.HasValue && wider.HasValue && use.First.Compare(wider.First) < 0 && use.Shape.fills(wider.Shape) && (to == nil || wider.First.Compare(to.First) < 0) {
				to = wider
			}
		}
		if to != nil {
			next, changed = append(next, Fill{From: use.Shape, To: to.Shape}), true
		}
	}
	return next, changed
}

// fills reports whether a wider shape has all of s's parts, and defaults for its others.
func (s *Shape) fills(wider *Shape) bool {
	shared := 0
	for _, name := range wider.Parts {
		if slices.Contains(s.Parts, name) {
			shared++
		} else if _, ok := wider.Defaults[name]; !ok {
			return false
		}
	}
	return !s.keyless() && s.Type == wider.Type && shared == len(s.Parts) && len(wider.Parts) > shared
}
