package jsonl

import (
	"math"
	"strings"
	"testing"
	"time"
)

func readTime(text string) (time.Time, error) {
	record, err := NewReader(strings.NewReader(`{"key":"a","value":"1","time":"` + text + `"}`)).Next()
	return record.Time, err
}

func TestEveryTimeThatIsPrintedReadsBack(t *testing.T) {
	leapDay := time.Date(12000, time.February, 29, 0, 0, 0, 0, time.UTC).UnixMilli()
	for _, millis := range []int64{0, -1, 1700000000123, 1700000000123456, 1700000000123456789, -1700000000123456, leapDay, math.MaxInt64, math.MinInt64} {
		text := string(AppendTime(nil, time.UnixMilli(millis)))
		if got, err := readTime(text); err != nil || got.UnixMilli() != millis {
			t.Errorf("%s reads as %d and %v, want %d", text, got.UnixMilli(), err, millis)
		}
	}
}

func TestTimesAreStrict(t *testing.T) {
	for text, want := range map[string]string{
		"2026-01-31T09:30:00Z":             "2026-01-31T09:30:00.000Z",
		"2026-01-31T09:30:00.5Z":           "2026-01-31T09:30:00.500Z",
		"12026-01-31T09:30:00.5Z":          "12026-01-31T09:30:00.500Z",
		"2026-01-01T00:30:00.123456+01:00": "2025-12-31T23:30:00.123Z",

		"2026-13-45T99:99:99.5Z": "", "12026-13-45T99:99:99.500Z": "", "2026-02-29T00:00:00.000Z": "", "12100-02-29T00:00:00.000Z": "",
		"2026-1-3T09:30:00.000Z": "", "2026-01-31T9:30:00Z": "", "2026-01-31T09:30:00,5Z": "", "2026-01-31T09:30:00.000Zulu": "",
		"2026-01-31T09:30:00+24:00": "", "2026-01-31T09:30:00": "", "2026-01-31": "", "26-01-31T09:30:00.000Z": "",
		"999999999-01-31T09:30:00.000Z": "", "": "",
	} {
		got, err := readTime(text)
		if (err != nil) != (want == "") || err == nil && string(AppendTime(nil, got)) != want {
			t.Errorf("%q reads as %v and %v, want %q", text, got, err, want)
		}
	}
}
