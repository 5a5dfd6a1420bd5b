package logical

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
)

// These limits admit every numeric of PostgreSQL, which has the widest.
const (
	maxScale        = 1 << 17
	maxDecimalBytes = 64 << 10
)

// AppendDecimal appends unscaled × 10^-scale as a JSON number, with every digit
// and no exponent. unscaled is in two's complement, high byte first.
func AppendDecimal(dst, unscaled []byte, scale int) ([]byte, error) {
	switch {
	case len(unscaled) == 0:
		return dst, errors.New("a decimal has no bytes")
	case len(unscaled) > maxDecimalBytes:
		return dst, fmt.Errorf("a decimal has %d bytes, and the limit is %d", len(unscaled), maxDecimalBytes)
	case scale > maxScale || scale < -maxScale:
		return dst, fmt.Errorf("a decimal has scale %d, and the limit is ±%d", scale, maxScale)
	}
	var buf [24]byte
	digits := appendInteger(buf[:0], unscaled)
	if digits[0] == '-' {
		dst, digits = append(dst, '-'), digits[1:]
	}
	switch whole := len(digits) - scale; {
	case scale <= 0 && digits[0] == '0':
		return append(dst, '0'), nil
	case scale <= 0:
		return appendZeros(append(dst, digits...), -scale), nil
	case whole <= 0:
		return append(appendZeros(append(dst, "0."...), -whole), digits...), nil
	default:
		return append(append(append(dst, digits[:whole]...), '.'), digits[whole:]...), nil
	}
}

func appendInteger(dst, twos []byte) []byte {
	if len(twos) <= 8 {
		n := int64(int8(twos[0]))
		for _, b := range twos[1:] {
			n = n<<8 | int64(b)
		}
		return strconv.AppendInt(dst, n, 10)
	}
	n := new(big.Int).SetBytes(twos)
	if twos[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(twos))))
	}
	return n.Append(dst, 10)
}

func appendZeros(dst []byte, n int) []byte {
	for range n {
		dst = append(dst, '0')
	}
	return dst
}
