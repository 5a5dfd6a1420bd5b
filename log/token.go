package log

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
)

// A token is unpadded URL-safe base64 of a version byte, the log's identity, the
// marks, and a big-endian CRC-32 of all that. Numbers are unsigned varints, and a
// text follows its length. Each mark is:
//
//   - twice the number of partitions skipped since the mark before, plus one if
//     the offset's ledger and entry follow;
//   - the offset's index;
//   - how many bytes its checkpoint takes from the start of the one before;
//   - the rest of the checkpoint, as a text.
const (
	tokenVersion  = 1
	maxTokenBytes = 4 << 20
	// maxSharedBytes keeps a token from standing for a far larger position.
	maxSharedBytes = 32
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
	for m := (mark{partition: -1}); len(r.rest) > 0 && !r.failed; {
		m = r.markAfter(m)
		p.marks = append(p.marks, m)
	}
	if r.failed {
		return Position{}, errBadToken
	}
	return p, nil
}

// String returns p as a URL-safe token.
func (p Position) String() string {
	data := appendText(append(make([]byte, 0, 64+32*len(p.marks)), tokenVersion), p.logID)
	previous := mark{partition: -1}
	for _, m := range p.marks {
		data, previous = m.appendAfter(data, previous), m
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

func (m mark) appendAfter(data []byte, previous mark) []byte {
	skipped := uint64(m.partition - previous.partition - 1)
	if m.next.ledger == 0 && m.next.entry == 0 {
		data = binary.AppendUvarint(data, 2*skipped)
	} else {
		data = binary.AppendUvarint(data, 2*skipped+1)
		data = binary.AppendUvarint(data, uint64(m.next.ledger))
		data = binary.AppendUvarint(data, uint64(m.next.entry))
	}
	data = binary.AppendUvarint(data, uint64(m.next.index))
	shared := 0
	for shared < min(len(m.checkpoint), len(previous.checkpoint), maxSharedBytes) && m.checkpoint[shared] == previous.checkpoint[shared] {
		shared++
	}
	return appendText(binary.AppendUvarint(data, uint64(shared)), m.checkpoint[shared:])
}

func appendText(data []byte, text string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(text))), text...)
}

// tokenReader reads the fields of a token, and remembers whether one was bad.
type tokenReader struct {
	rest   []byte
	failed bool
}

func (r *tokenReader) markAfter(previous mark) (m mark) {
	head := r.number()
	if head%2 == 1 {
		m.next.ledger, m.next.entry = r.number(), r.number()
	}
	m.next.index = r.number()
	partition, shared := int64(previous.partition)+1+head/2, r.number()
	if partition > math.MaxInt32 || shared > int64(min(len(previous.checkpoint), maxSharedBytes)) {
		r.failed = true
		return m
	}
	m.partition, m.checkpoint = int(partition), previous.checkpoint[:shared]+r.text()
	return m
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
