package keytext

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/tabled/tabled/table"
)

// maxShapes bounds the shapes that a reader remembers.
const maxShapes = 256

// Key is a structured key that has been read.
type Key struct {
	// Text is nil if the key's only part is null.
	Text  []byte
	Shape *table.KeyShape
	// Null names a part that is null, if there is one.
	Null string
}

// Reader reads the keys of one log. It is safe for concurrent use, and the zero Reader works.
type Reader struct {
	// Order is that of the parts of each key that has just these names.
	Order []string
	// OneType means that all keys are of one thing, whatever their schemas call it.
	OneType bool

	last   atomic.Pointer[knownShape]
	mu     sync.Mutex
	shapes map[string]*knownShape
}

type knownShape struct {
	declared *table.KeyShape
	shape    table.KeyShape
}

// Read reads a key. An object's fields are the parts, in their order, and any other value
// is one part. declared, unless nil, gives the type and the defaults of the key's schema.
func (r *Reader) Read(key gjson.Result, declared *table.KeyShape) Key {
	names, parts := make([]string, 0, 4), make([]gjson.Result, 0, 4)
	if key.IsObject() {
		key.ForEach(func(name, part gjson.Result) bool {
			names, parts = append(names, name.Str), append(parts, Unwrap(part))
			return true
		})
	}
	if len(parts) > 1 && (names[0] == "scale" || names[0] == "value" || strings.HasPrefix(names[0], "$")) {
		if whole := Unwrap(key); whole.Raw != key.Raw {
			key, parts = whole, parts[:0]
		}
	}
	if len(parts) == 0 {
		names, parts = append(names[:0], ""), append(parts, key)
	}
	if r.Orders(names) {
		ordered := make([]gjson.Result, len(parts))
		for i, name := range r.Order {
			ordered[i] = parts[slices.Index(names, name)]
		}
		names, parts = append(names[:0], r.Order...), ordered
	}
	k := Key{Text: FromParts(parts...), Shape: r.shape(names, declared)}
	for i := range parts {
		if parts[i].Type == gjson.Null {
			k.Null = names[i]
		}
	}
	return k
}

// Orders reports whether the reader's order is one for these names.
func (r *Reader) Orders(names []string) bool {
	return len(names) > 1 && len(names) == len(r.Order) &&
		!slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(r.Order, name) }) &&
		!slices.ContainsFunc(r.Order, func(name string) bool { return !slices.Contains(names, name) })
}

// shape returns the same pointer for the same names.
func (r *Reader) shape(names []string, declared *table.KeyShape) *table.KeyShape {
	if last := r.last.Load(); last != nil && last.declared == declared && slices.Equal(last.shape.Parts, names) {
		return &last.shape
	}
	known := &knownShape{declared: declared}
	for _, name := range names {
		known.shape.Parts = append(known.shape.Parts, strings.Clone(name))
	}
	if declared != nil {
		if known.shape.Defaults = declared.Defaults; !r.OneType {
			known.shape.Type = declared.Type
		}
	}
	id := fmt.Sprintf("%p%q", declared, known.shape.Parts)
	r.mu.Lock()
	defer r.mu.Unlock()
	if earlier := r.shapes[id]; earlier != nil {
		known = earlier
	} else if r.shapes == nil || len(r.shapes) == maxShapes {
		r.shapes = map[string]*knownShape{}
	}
	r.shapes[id] = known
	r.last.Store(known)
	return &known.shape
}
