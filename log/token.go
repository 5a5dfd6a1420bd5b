package log

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
)

const (
	tokenVersion  = 1
	maxTokenBytes = 4 << 20
)

var errBadToken = errors.New("not a position; pass the whole token that a write, a watch or status gave")

// ParsePosition reads the token that [Position.String] returns.
func ParsePosition(token string) (Position, error) {
	if len(token) > maxTokenBytes {
		return Position{}, errBadToken
	}
	data, err := base64.RawURLEncoding.Strict().DecodeString(token)
	if err != nil || len(data) <= crc32.Size {
		return Position{}, errBadToken
	}
	body, sum := data[:len(data)-crc32.Size], data[len(data)-crc32.Size:]
	if crc32.ChecksumIEEE(body) != binary.BigEndian.Uint32(sum) || body[0] == 0 {
		return Position{}, errBadToken
	}
	if body[0] > tokenVersion {
		return Position{}, fmt.Errorf("%w: the position has format %d and this version reads up to %d; upgrade tabled", ErrFormat, body[0], tokenVersion)
	}
	r := tokenReader{rest: body[1:]}
	p := Position{logID: r.text()}
	for previous := -1; len(r.rest) > 0 && !r.failed; {
		partition := r.number()
		if partition <= int64(previous) || partition > math.MaxInt32 {
			return Position{}, errBadToken
		}
		previous = int(partition)
		p.marks = append(p.marks, mark{previous, Offset{r.number(), r.number(), r.number()}, r.text()})
	}
	if r.failed {
		return Position{}, errBadToken
	}
	return p, nil
}

// String returns p as a URL-safe token.
func (p Position) String() string {
	data := appendText(append(make([]byte, 0, 64+48*len(p.marks)), tokenVersion), p.logID)
	for _, m := range p.marks {
		for _, n := range [...]int64{int64(m.partition), m.next.ledger, m.next.entry, m.next.index} {
			data = binary.AppendUvarint(data, uint64(n))
		}
		data = appendText(data, m.checkpoint)
	}
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
}

// MarshalText returns the token of [Position.String].
func (p Position) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a token as [ParsePosition] does.
func (p *Position) UnmarshalText(text []byte) error {
	parsed, err := ParsePosition(string(text))
	if err == nil {
		*p = parsed
	}
	return err
}

func appendText(data []byte, text string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(text))), text...)
}

// tokenReader reads the fields of a token, and remembers whether one was bad.
type tokenReader struct {
	rest   []byte
	failed bool
}

func (r *tokenReader) number() int64 {
	n, width := binary.Uvarint(r.rest)
	if width <= 0 || n > math.MaxInt64 {
		r.failed = true
		return 0
	}
	r.rest = r.rest[width:]
	return int64(n)
}

func (r *tokenReader) text() string {
	n := r.number()
	if n > int64(len(r.rest)) {
		r.failed = true
		return ""
	}
	text := string(r.rest[:n])
	r.rest = r.rest[n:]
	return text
}
