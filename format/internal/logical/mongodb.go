package logical

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// maxMongoDepth is MongoDB's own limit. What lies deeper stays as it is.
const maxMongoDepth = 100

// AppendMongo appends valid JSON without its spaces, and with plain values in place of
// those that [AppendMongoValue] knows.
func AppendMongo(dst []byte, v gjson.Result) []byte { return appendMongo(dst, v, 0) }

func appendMongo(dst []byte, v gjson.Result, depth int) []byte {
	if v.Type != gjson.JSON || depth > maxMongoDepth {
		return append(dst, v.Raw...)
	}
	if out, ok := AppendMongoValue(dst, v); ok {
		return out
	}
	dst = append(dst, v.Raw[0])
	start := len(dst)
	v.ForEach(func(name, item gjson.Result) bool {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		if v.IsObject() {
			dst = append(append(dst, name.Raw...), ':')
		}
		dst = appendMongo(dst, item, depth+1)
		return true
	})
	if v.IsObject() {
		return append(dst, '}')
	}
	return append(dst, ']')
}

// AppendMongoValue appends the plain JSON for one of MongoDB's Extended JSON wrappers: an
// ObjectId as its hex, numbers as numbers, a date in RFC 3339, a UUID as its text, and
// other bytes in base64. For anything else it returns dst and false.
func AppendMongoValue(dst []byte, v gjson.Result) ([]byte, bool) {
	var name string
	var inner, subtype gjson.Result
	v.ForEach(func(n, member gjson.Result) bool {
		switch {
		case name == "" && strings.HasPrefix(n.Str, "$"):
			name, inner = n.Str, member
		case name == "$binary" && n.Str == "$type":
			subtype = member
		default:
			name = ""
		}
		return name != ""
	})
	switch isText := inner.Type == gjson.String; name {
	case "$oid", "$uuid", "$symbol":
		if isText {
			return append(dst, inner.Raw...), true
		}
	case "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal":
		if isText && len(inner.Str) < 64 && gjson.Valid(inner.Str) && gjson.Parse(inner.Str).Type == gjson.Number {
			return append(dst, inner.Str...), true
		} else if isText { // NaN, or infinite
			return append(dst, inner.Raw...), true
		}
	case "$date":
		if inner.IsObject() {
			inner = inner.Get("$numberLong")
		}
		if millis, err := strconv.ParseInt(inner.String(), 10, 64); err == nil {
			return append(appendInstant(append(dst, '"'), millis, time.Millisecond), '"'), true
		} else if isText {
			return append(dst, inner.Raw...), true
		}
	case "$binary":
		if inner.IsObject() {
			inner, subtype = inner.Get("base64"), inner.Get("subType")
		}
		if id, err := base64.StdEncoding.DecodeString(inner.Str); err == nil && len(id) == 16 && subtype.Int() == 4 {
			return fmt.Appendf(dst, `"%x-%x-%x-%x-%x"`, id[:4], id[4:6], id[6:8], id[8:10], id[10:]), true
		} else if inner.Type == gjson.String {
			return append(dst, inner.Raw...), true
		}
	}
	return dst, false
}
