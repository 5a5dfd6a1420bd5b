package logical

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// ParseInt is the inverse of [AppendInt], for the text inside the quotes. It drops what is
// finer than the type's unit, and takes a time with no zone to be in UTC.
func ParseInt(name, text string) (int64, error) {
	t, ok := intTypes[name]
	if !ok {
		return 0, errors.New("it takes a whole number")
	}
	return t.parse(text, t.unit)
}

func parseDate(text string, _ time.Duration) (int64, error) {
	t, err := time.Parse(time.DateOnly, text)
	if err != nil {
		t, err = time.Parse(time.RFC3339, text) // as Go writes a time.Time
	}
	year, month, date := t.Date()
	if err != nil || !t.Equal(time.Date(year, month, date, 0, 0, 0, 0, t.Location())) {
		return 0, errors.New("it takes a date, such as 2024-01-02")
	}
	return time.Date(year, month, date, 0, 0, 0, 0, time.UTC).Unix() / int64(day/time.Second), nil
}

func parseTimestamp(text string, unit time.Duration) (int64, error) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t, err = time.Parse("2006-01-02T15:04:05", text)
	}
	n := t.Unix()*int64(time.Second/unit) + int64(t.Nanosecond())/int64(unit)
	if err != nil || !sinceEpoch(n, unit).Equal(t.Truncate(unit)) {
		return 0, errors.New("it takes a time within its range, such as 2024-01-02T03:04:05Z")
	}
	return n, nil
}

var clockPattern = regexp.MustCompile(`^(?:(-?\d{1,4}) days?(?: |$))?(?:([+-]?)(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d{1,9})?))?$`)

func parseClock(text string, unit time.Duration) (int64, error) {
	m := clockPattern.FindStringSubmatch(text)
	if m == nil || text == "" {
		return 0, errors.New("it takes a time of day or a duration, such as 03:04:05")
	}
	// The pattern admits only numbers that parse.
	days, _ := strconv.Atoi("0" + strings.TrimPrefix(m[1], "-"))
	if strings.HasPrefix(m[1], "-") {
		days = -days
	}
	clock, _ := time.ParseDuration(m[2] + "0" + m[3] + "h0" + m[4] + "m0" + m[5] + "s")
	return int64((time.Duration(days)*day + clock) / unit), nil
}

var decimalPattern = regexp.MustCompile(`^(-?\d+)(?:\.(\d+))?(?:[eE]([+-]?\d{1,4}))?$`)

// ParseDecimal returns the digits of a number, and how many of them follow the point.
func ParseDecimal(text string) (unscaled *big.Int, scale int, err error) {
	m := decimalPattern.FindStringSubmatch(text)
	if m == nil || len(text) > maxScale {
		return nil, 0, errors.New("it takes a decimal, such as 12.50")
	}
	exponent, _ := strconv.Atoi(m[3]) // zero if there is none
	unscaled, _ = new(big.Int).SetString(m[1]+m[2], 10)
	return unscaled, len(m[2]) - exponent, nil
}

// Rescale returns the digits of the same number at another scale. It never rounds.
func Rescale(unscaled *big.Int, from, to int) (*big.Int, error) {
	if to > maxScale || to < -maxScale {
		return nil, fmt.Errorf("its scale is %d, and the limit is ±%d", to, maxScale)
	}
	factor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(to-from, from-to))), nil)
	if to >= from {
		return factor.Mul(factor, unscaled), nil
	}
	quotient, rest := new(big.Int).QuoRem(unscaled, factor, new(big.Int))
	if rest.Sign() != 0 {
		return nil, fmt.Errorf("it takes at most %d digits after the point", to)
	}
	return quotient, nil
}

// TwosComplement returns n in the fewest bytes, high byte first, as Java's BigInteger does,
// but in no fewer than size.
func TwosComplement(n *big.Int, size int) []byte {
	if n.Sign() >= 0 {
		return n.FillBytes(make([]byte, max(n.BitLen()/8+1, size)))
	}
	twos := TwosComplement(new(big.Int).Not(n), size)
	for i := range twos {
		twos[i] = ^twos[i]
	}
	return twos
}
