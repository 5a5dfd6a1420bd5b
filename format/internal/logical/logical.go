// Package logical renders logical types as JSON, as the database has them. A type
// goes by its name in Kafka Connect or Debezium, or by Avro's logicalType. Where
// an Avro schema has both, its connect.name comes first.
//
// Call [AppendInt] for named integers and [AppendString] for named strings. Bytes
// that are no decimal stay base64, and floats that are no number are the strings
// "NaN", "Infinity" and "-Infinity".
package logical

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"
)

// The types that [AppendDecimal] renders.
const (
	// Decimal is bytes, with the scale in the schema.
	Decimal = "org.apache.kafka.connect.data.Decimal"
	// VariableScaleDecimal is a struct of the fields scale and value.
	VariableScaleDecimal = "io.debezium.data.VariableScaleDecimal"
)

// JSON is the type of a string that holds a document.
const JSON = "io.debezium.data.Json"

// intType is a type that counts units of time.
type intType struct {
	render func(dst []byte, n int64, unit time.Duration) []byte
	parse  func(text string, unit time.Duration) (int64, error)
	unit   time.Duration
}

var intTypes = map[string]intType{
	"io.debezium.time.Date":           {appendDate, parseDate, day},
	"io.debezium.time.Time":           {appendClock, parseClock, time.Millisecond},
	"io.debezium.time.MicroTime":      {appendClock, parseClock, time.Microsecond},
	"io.debezium.time.NanoTime":       {appendClock, parseClock, time.Nanosecond},
	"io.debezium.time.Timestamp":      {appendTimestamp, parseTimestamp, time.Millisecond},
	"io.debezium.time.MicroTimestamp": {appendTimestamp, parseTimestamp, time.Microsecond},
	"io.debezium.time.NanoTimestamp":  {appendTimestamp, parseTimestamp, time.Nanosecond},
	"io.debezium.time.MicroDuration":  {appendDuration, parseClock, time.Microsecond},
	"io.debezium.time.NanoDuration":   {appendDuration, parseClock, time.Nanosecond},

	"org.apache.kafka.connect.data.Date":      {appendDate, parseDate, day},
	"org.apache.kafka.connect.data.Time":      {appendClock, parseClock, time.Millisecond},
	"org.apache.kafka.connect.data.Timestamp": {appendTimestamp, parseTimestamp, time.Millisecond},

	"date":                   {appendDate, parseDate, day},
	"time-millis":            {appendClock, parseClock, time.Millisecond},
	"time-micros":            {appendClock, parseClock, time.Microsecond},
	"timestamp-millis":       {appendInstant, parseTimestamp, time.Millisecond},
	"timestamp-micros":       {appendInstant, parseTimestamp, time.Microsecond},
	"timestamp-nanos":        {appendInstant, parseTimestamp, time.Nanosecond},
	"local-timestamp-millis": {appendTimestamp, parseTimestamp, time.Millisecond},
	"local-timestamp-micros": {appendTimestamp, parseTimestamp, time.Microsecond},
	"local-timestamp-nanos":  {appendTimestamp, parseTimestamp, time.Nanosecond},
}

var stringTypes = map[string]func(dst []byte, s string) ([]byte, bool){
	JSON:                            appendDocument,
	"io.debezium.time.Interval":     appendISOInterval,
	"io.debezium.time.IsoDate":      appendZoneless,
	"io.debezium.time.IsoTime":      appendZoneless,
	"io.debezium.time.IsoTimestamp": appendZoneless,
}

// Known reports whether this package renders the named type.
func Known(name string) bool {
	return IsInt(name) || stringTypes[name] != nil || name == Decimal || name == VariableScaleDecimal || name == "decimal"
}

// IsInt reports whether [AppendInt] renders the named type.
func IsInt(name string) bool { return intTypes[name].render != nil }

// AppendInt appends a date, time, timestamp or duration as a JSON string. For any
// other type it returns dst and false.
func AppendInt(dst []byte, name string, n int64) ([]byte, bool) {
	t, ok := intTypes[name]
	if !ok {
		return dst, false
	}
	return append(t.render(append(dst, '"'), n, t.unit), '"'), true
}

// AppendString appends the JSON for a string of the named type: a JSON column as
// the document itself, an interval, or a date or time in ISO form. If the string
// is to stay as it is, it returns dst and false.
func AppendString(dst []byte, name, s string) ([]byte, bool) {
	if render := stringTypes[name]; render != nil {
		return render(dst, s)
	}
	return dst, false
}

func appendDocument(dst []byte, s string) ([]byte, bool) {
	buf := bytes.NewBuffer(dst)
	if json.Compact(buf, []byte(s)) != nil {
		return dst, false
	}
	return buf.Bytes(), true
}

// appendZoneless drops the Z that Debezium adds to columns that have no zone.
func appendZoneless(dst []byte, s string) ([]byte, bool) {
	s, ok := strings.CutSuffix(s, "Z")
	if !ok || strings.Trim(s, "0123456789+-:.T") != "" {
		return dst, false
	}
	return append(append(append(dst, '"'), s...), '"'), true
}
