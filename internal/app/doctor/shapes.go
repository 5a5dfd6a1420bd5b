package doctor

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tabled/tabled/internal/engine/cell"
	"github.com/tabled/tabled/internal/engine/sniff"
	"github.com/tabled/tabled/log"
)

// maxShapes bounds the shapes that are told apart.
const maxShapes = 64

// schemaInHeader marks a source whose key's schema is named in a header.
var schemaInHeader = []log.Header{{}}

// shape is what stays the same in the log keys of one producer, whatever the row.
// The zero shape is that of a key which does not tell.
type shape struct {
	text string
	// schema is the checksum of a Connect schema, any part of which changes the key.
	schema uint32
}

var plain = shape{text: "plain"}

func shapeOf(s cell.Source, rowKey []byte, mapped bool) shape {
	key := s.LogKey
	if len(s.Headers) > 0 {
		return shape{text: "with its schema's ID in a header"} // which is no part of its bytes
	}
	if id := sniff.SchemaID(key); id != 0 {
		switch {
		case mapped && bytes.Equal(key, rowKey):
			return plain
		case !mapped && (len(key) == 8 || len(key) == 16):
			return shape{} // a number or a UUID can start like that
		}
		return shape{text: fmt.Sprintf("schema ID %d", id)}
	}
	if len(key) == 0 || key[0] != '{' {
		return plain
	}
	fields := members(key)
	switch {
	case fields == nil:
		return plain
	case len(fields) == 2 && fields["payload"] != nil && bytes.HasPrefix(fields["schema"], []byte("{")):
		return connectShape(fields["schema"])
	}
	// The order of the fields is part of the key's bytes.
	names := slices.Sorted(maps.Keys(fields))
	slices.SortStableFunc(names, func(a, b string) int {
		return cmp.Compare(bytes.Index(key, []byte(`"`+a+`":`)), bytes.Index(key, []byte(`"`+b+`":`)))
	})
	for i, name := range names {
		switch fields[name][0] {
		case 'n':
			return shape{} // a null has no type
		case '"':
			names[i] += " text"
		}
	}
	return shape{text: fmt.Sprintf("JSON of %.100q", strings.Join(names, ", "))}
}

func connectShape(schema []byte) shape {
	var s struct {
		Type   string
		Fields []struct{ Field, Type string }
	}
	_ = json.Unmarshal(schema, &s) // the checksum tells even odd schemas apart
	var fields []string
	for _, f := range s.Fields {
		fields = append(fields, f.Field+" "+f.Type)
	}
	return shape{fmt.Sprintf("JSON with a schema of %.100q", cmp.Or(strings.Join(fields, ", "), s.Type)), crc32.ChecksumIEEE(schema)}
}

// shapes are those of the records that a compactor keeps.
type shapes map[shape]*shapeUse

type shapeUse struct {
	shape
	values int64 // records that are no delete
	// The latest record, and the latest value.
	last, lastValue time.Time
	lastValueID     log.EventID
}

func (all shapes) add(sh shape, s cell.Source) {
	use := all[sh]
	if use == nil {
		if sh == (shape{}) || len(all) == maxShapes {
			return
		}
		use = &shapeUse{shape: sh, last: s.Time}
		all[sh] = use
	}
	if s.Time.After(use.last) {
		use.last = s.Time
	}
	if s.Value == nil {
		return
	}
	if use.values++; use.compareValue(s.Time, s.ID) < 0 {
		use.lastValue, use.lastValueID = s.Time, s.ID
	}
}

func (u *shapeUse) compareValue(t time.Time, id log.EventID) int {
	return cmp.Or(u.lastValue.Compare(t), cmp.Compare(u.lastValueID.Partition, id.Partition), u.lastValueID.Offset.Compare(id.Offset))
}

// inUse returns the shape that was written last, and then each older one that
// still has a value.
func (all shapes) inUse() []*shapeUse {
	uses := slices.SortedFunc(maps.Values(all), func(a, b *shapeUse) int {
		// Values break a tie, since the repair's tombstones borrow another record's time.
		return cmp.Or(b.last.Compare(a.last), b.compareValue(a.lastValue, a.lastValueID))
	})
	if len(uses) == 0 {
		return nil
	}
	return append(uses[:1], slices.DeleteFunc(uses[1:], func(u *shapeUse) bool { return u.values == 0 })...)
}

// mixedShapes reports whether one row may be under several log keys. Keys of an
// ordinary table may look as they like: only a serializer's are judged.
func (e *examination) mixedShapes() bool {
	uses := e.census.shapes.inUse()
	return len(uses) > 1 && !hasKeyFormat(e.Mapping) && (e.Mapping.Map != nil || e.census.format() != "" || slices.ContainsFunc(uses, func(u *shapeUse) bool { return u.schema != 0 }))
}
