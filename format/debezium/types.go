package debezium

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tabled/tabled/format/internal/logical"
)

// Time decodes a date or a timestamp, with a zone or without. [time.Time] alone
// refuses those without, which Time takes to be in UTC.
type Time struct {
	// Time is zero if the column is infinite.
	Time time.Time
	// Inf is 1 for PostgreSQL's infinity, -1 for -infinity, and otherwise 0.
	Inf int
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *Time) UnmarshalText(text []byte) error {
	s, bc := strings.CutSuffix(string(text), " BC")
	switch s {
	case "infinity":
		*t = Time{Inf: 1}
		return nil
	case "-infinity":
		*t = Time{Inf: -1}
		return nil
	}
	// Go parses only years of four digits, so a leap year stands in for a moment.
	digits, rest, _ := strings.Cut(s, "-")
	year, err := strconv.Atoi(digits)
	if bc {
		year = 1 - year
	}
	for _, layout := range [...]string{"2006-01-02T15:04:05", time.RFC3339, time.DateOnly, "2006-01-02Z07:00"} {
		if parsed, bad := time.Parse(layout, "2000-"+rest); bad == nil && err == nil {
			if moved := parsed.AddDate(year-2000, 0, 0); moved.Day() == parsed.Day() {
				*t = Time{Time: moved}
				return nil
			}
		}
	}
	return fmt.Errorf("debezium: %q is not a date or timestamp", text)
}

// MarshalText implements [encoding.TextMarshaler], as RFC 3339 or an infinity.
func (t Time) MarshalText() ([]byte, error) {
	switch {
	case t.Inf > 0:
		return []byte("infinity"), nil
	case t.Inf < 0:
		return []byte("-infinity"), nil
	}
	return t.Time.MarshalText()
}

// Duration decodes an interval, or a time of day as the time since midnight. A
// day is 24 hours. Months and years have no fixed length, so an interval that has
// them is an error: decode it as a string.
type Duration time.Duration

var interval = regexp.MustCompile(`^(?:(-?\d{1,9}) days?(?: |$))?(?:([+-]?)(\d+):(\d\d):(\d\d(?:\.\d+)?)Z?)?$`)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	if m := interval.FindStringSubmatch(string(text)); m != nil && len(text) > 0 {
		days, _ := strconv.ParseInt(m[1], 10, 64) // zero if there are none
		clock, err := time.ParseDuration(m[2] + "0" + m[3] + "h0" + m[4] + "m0" + m[5] + "s")
		if err == nil && math.Abs(float64(days)*24+clock.Hours()) < time.Duration(math.MaxInt64).Hours() {
			*d = Duration(time.Duration(days)*24*time.Hour + clock)
			return nil
		}
	}
	return fmt.Errorf("debezium: %q does not fit a time.Duration: decode it as a string", text)
}

// MarshalText implements [encoding.TextMarshaler], as hours:minutes:seconds.
func (d Duration) MarshalText() ([]byte, error) {
	quoted, _ := logical.AppendInt(nil, "io.debezium.time.NanoTime", int64(d))
	return quoted[1 : len(quoted)-1], nil
}

// Float decodes a number that may come as a string: NaN and the infinities always
// do, and decimals do under decimal.handling.mode=string.
type Float float64

// UnmarshalJSON implements [json.Unmarshaler].
func (f *Float) UnmarshalJSON(data []byte) error {
	text := strings.Trim(string(data), `"`)
	switch text {
	case "null":
		return nil
	case "POSITIVE_INFINITY": // as a decimal's are spelled
		text = "Inf"
	case "NEGATIVE_INFINITY":
		text = "-Inf"
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return fmt.Errorf("debezium: not a number: %w", err)
	}
	*f = Float(n)
	return nil
}

// MarshalJSON implements [json.Marshaler].
func (f Float) MarshalJSON() ([]byte, error) {
	switch n := float64(f); {
	case math.IsNaN(n):
		return []byte(`"NaN"`), nil
	case math.IsInf(n, 1):
		return []byte(`"Infinity"`), nil
	case math.IsInf(n, -1):
		return []byte(`"-Infinity"`), nil
	default:
		return json.Marshal(n)
	}
}
