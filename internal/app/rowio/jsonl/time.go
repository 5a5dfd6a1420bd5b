package jsonl

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

const timeLayout = "2006-01-02T15:04:05.000Z"

// timePattern is RFC 3339, of which package time lets more through, with a year
// of any size. It splits the year from the rest.
var timePattern = regexp.MustCompile(`^(-?\d{4,9})(-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-](?:[01]\d|2[0-3]):[0-5]\d))$`)

// calendarYears is how often the calendar repeats.
const calendarYears = 400

// AppendTime appends a record's time, without quotes.
func AppendTime(dst []byte, t time.Time) []byte { return t.UTC().AppendFormat(dst, timeLayout) }

// ParseTime reads a time in RFC 3339. It also reads the other years that
// [AppendTime] writes, such as those past 9999 that a producer gives its records
// by taking microseconds for milliseconds.
func ParseTime(text string) (time.Time, error) {
	var written [len(timeLayout)]byte
	// The pattern costs more than the rest of a line, and an export can do without.
	if t, err := time.Parse(time.RFC3339, text); err == nil && string(AppendTime(written[:0], t)) == text {
		return t, nil
	}
	if parts := timePattern.FindStringSubmatch(text); parts != nil {
		year, _ := strconv.Atoi(parts[1]) // nine digits fit
		alike := 2000 + year%calendarYears
		t, err := time.Parse(time.RFC3339, strconv.Itoa(alike)+parts[2])
		t = t.UTC().AddDate(year-alike, 0, 0)
		if storable := time.UnixMilli(t.UnixMilli()).Unix() == t.Unix(); err == nil && storable {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf(`the time %.40q is not like "2026-01-31T09:30:00Z", or does not exist; write it so, or leave it out`, text)
}
