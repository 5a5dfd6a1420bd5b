package logical

import (
	"bytes"
	"math"
	"regexp"
	"strconv"
	"time"
)

const day = 24 * time.Hour

// Debezium sends PostgreSQL's infinite timestamps as these, whatever the unit.
const (
	infinity      = 9223372036825200000
	minusInfinity = -9223372036832400000
)

// Infinite dates overflow on their way, and arrive as two days of the year -5877611.
const (
	infiniteDate      = -2147472692
	minusInfiniteDate = -2147472691
)

func appendDate(dst []byte, n int64, _ time.Duration) []byte {
	switch {
	case n == infiniteDate:
		return append(dst, "infinity"...)
	case n == minusInfiniteDate:
		return append(dst, "-infinity"...)
	case n > math.MaxInt32 || n < math.MinInt32: // no date; the seconds could overflow
		return strconv.AppendInt(dst, n, 10)
	}
	t := time.Unix(n*int64(day/time.Second), 0).UTC()
	return appendEra(appendDay(dst, t), t)
}

func appendTimestamp(dst []byte, n int64, unit time.Duration) []byte {
	switch n {
	case infinity:
		return append(dst, "infinity"...)
	case minusInfinity:
		return append(dst, "-infinity"...)
	}
	t := sinceEpoch(n, unit)
	dst = append(appendDay(dst, t), 'T')
	hour, minute, second := t.Clock()
	return appendEra(appendSeconds(dst, uint64(hour*3600+minute*60+second), uint64(t.Nanosecond())), t)
}

func appendInstant(dst []byte, n int64, unit time.Duration) []byte {
	return sinceEpoch(n, unit).AppendFormat(dst, time.RFC3339Nano)
}

func sinceEpoch(n int64, unit time.Duration) time.Time {
	perSecond := int64(time.Second / unit)
	return time.Unix(n/perSecond, n%perSecond*int64(unit)).UTC()
}

func appendDay(dst []byte, t time.Time) []byte {
	year, month, date := t.Date()
	if year < 1 {
		year = 1 - year
	}
	dst = append(appendPadded(dst, uint64(year), 4), '-')
	dst = append(appendPadded(dst, uint64(month), 2), '-')
	return appendPadded(dst, uint64(date), 2)
}

func appendEra(dst []byte, t time.Time) []byte {
	if t.Year() < 1 {
		return append(dst, " BC"...)
	}
	return dst
}

// appendClock does not wrap at midnight: PostgreSQL has 24:00:00, and MySQL has
// -838:59:59.
func appendClock(dst []byte, n int64, unit time.Duration) []byte {
	size, perSecond := uint64(n), uint64(time.Second/unit)
	if n < 0 {
		dst, size = append(dst, '-'), -size
	}
	return appendSeconds(dst, size/perSecond, size%perSecond*uint64(unit))
}

func appendSeconds(dst []byte, seconds, nanos uint64) []byte {
	dst = append(appendPadded(dst, seconds/3600, 2), ':')
	dst = append(appendPadded(dst, seconds/60%60, 2), ':')
	dst = appendPadded(dst, seconds%60, 2)
	if nanos == 0 {
		return dst
	}
	return bytes.TrimRight(appendPadded(append(dst, '.'), nanos, 9), "0")
}

func appendPadded(dst []byte, n uint64, width int) []byte {
	var buf [20]byte
	digits := strconv.AppendUint(buf[:0], n, 10)
	return append(appendZeros(dst, width-len(digits)), digits...)
}

func appendDuration(dst []byte, n int64, unit time.Duration) []byte {
	perDay := int64(day / unit)
	return appendInterval(dst, [3]int64{2: n / perDay}, n%perDay, unit)
}

// appendInterval writes years, months, days and n units in PostgreSQL's style.
func appendInterval(dst []byte, counts [3]int64, n int64, unit time.Duration) []byte {
	start, afterNegative := len(dst), false
	begin := func(n int64) {
		if len(dst) > start {
			dst = append(dst, ' ')
		}
		if afterNegative && n > 0 {
			dst = append(dst, '+')
		}
		afterNegative = n < 0
	}
	for i, name := range [...]string{" year", " mon", " day"} {
		if counts[i] == 0 {
			continue
		}
		begin(counts[i])
		dst = append(strconv.AppendInt(dst, counts[i], 10), name...)
		if counts[i] != 1 {
			dst = append(dst, 's')
		}
	}
	if n == 0 && len(dst) > start {
		return dst
	}
	begin(n)
	return appendClock(dst, n, unit)
}

// isoInterval matches what interval.handling.mode=string sends.
var isoInterval = regexp.MustCompile(`^P(-?\d{1,10})Y(-?\d{1,10})M(-?\d{1,10})DT(-?\d{1,9})H(-?\d{1,9})M(-?\d{1,9}(?:\.\d{1,6})?)S$`)

func appendISOInterval(dst []byte, s string) ([]byte, bool) {
	match := isoInterval.FindStringSubmatch(s)
	if match == nil {
		return dst, false
	}
	// The pattern admits only numbers that parse.
	var n [5]int64
	for i := range n {
		n[i], _ = strconv.ParseInt(match[i+1], 10, 64)
	}
	seconds, _ := time.ParseDuration(match[6] + "s")
	micros := (n[3]*60+n[4])*60e6 + seconds.Microseconds()
	return append(appendInterval(append(dst, '"'), [3]int64(n[:3]), micros, time.Microsecond), '"'), true
}
