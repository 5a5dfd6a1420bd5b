package redis

import (
	"bytes"
	"errors"
	"fmt"
)

// errForeign is input of another protocol, such as a browser sends. It gets no answer.
var errForeign = errors.New("not the Redis protocol")

// parser splits input into commands. It keeps its place in one that is incomplete, so
// that no byte is looked at twice however slowly it comes.
type parser struct {
	at      int   // how much of the command is parsed
	missing int   // arguments still to come, once the array's header is parsed
	spans   []int // the start and end of each argument
	args    [][]byte
}

func protocolError(format string, args ...any) error {
	return replyError("ERR Protocol error: " + fmt.Sprintf(format, args...))
}

// next parses the command that input starts with, and returns its size, which is zero if it
// is incomplete. The same input must then be given again, with more. The arguments are parts
// of input, in a slice that the next call reuses. An empty command has none.
func (p *parser) next(input []byte, limit sizeLimit) (args [][]byte, size int, err error) {
	if len(input) == 0 {
		return nil, 0, nil
	}
	if input[0] != '*' {
		return p.inline(input, limit)
	}
	if p.at == 0 {
		count, end, err := parseLength(input, 0)
		if end == 0 {
			return nil, 0, err
		} else if count > limit.count {
			return nil, 0, protocolError("%d arguments, and the limit is %d", count, limit.count)
		}
		p.at, p.missing, p.spans = end, count, p.spans[:0]
	}
	for ; p.missing > 0; p.missing-- {
		if p.at == len(input) {
			return nil, 0, nil
		} else if input[p.at] != '$' {
			return nil, 0, protocolError("expected '$', got %q", input[p.at])
		}
		length, start, err := parseLength(input, p.at)
		end := start + length
		switch {
		case start == 0:
			return nil, 0, err
		case end+2 > limit.bytes:
			return nil, 0, protocolError("the command is longer than the limit of %d bytes", limit.bytes)
		case end+2 > len(input):
			return nil, 0, nil
		case input[end] != '\r' || input[end+1] != '\n':
			return nil, 0, protocolError("an argument is longer than its length says")
		}
		p.at, p.spans = end+2, append(p.spans, start, end)
	}
	p.args = p.args[:0]
	for i := 0; i < len(p.spans); i += 2 {
		p.args = append(p.args, input[p.spans[i]:p.spans[i+1]:p.spans[i+1]])
	}
	size, p.at = p.at, 0
	return p.args, size, nil
}

// parseLength reads the line at input[at], such as "$12\r\n". end is zero unless it is whole and right.
func parseLength(input []byte, at int) (length, end int, err error) {
	const maxDigits = 9 // which no int overflows with
	for i := at + 1; i < len(input); i++ {
		switch b := input[i]; {
		case '0' <= b && b <= '9' && i-at <= maxDigits:
			length = length*10 + int(b-'0')
		case b == '\r' && i > at+1 && i+1 == len(input):
		case b == '\r' && i > at+1 && input[i+1] == '\n':
			return length, i + 2, nil
		default:
			return 0, 0, protocolError("a length is not a number of up to %d digits", maxDigits)
		}
	}
	return 0, 0, nil
}

// inline parses words on a line, as a person types them.
func (p *parser) inline(input []byte, limit sizeLimit) ([][]byte, int, error) {
	for longest := min(limit.bytes, maxInlineBytes); ; p.at++ {
		if p.at == longest {
			return nil, 0, protocolError("an inline command is longer than the limit of %d bytes", longest)
		} else if p.at == len(input) {
			return nil, 0, nil
		} else if b := input[p.at]; b == '\n' {
			break
		} else if b < ' ' && b != '\r' && b != '\t' {
			return nil, 0, errForeign // as the start of TLS is
		}
	}
	line := input[:p.at+1]
	p.at = 0
	words := bytes.FieldsFunc(line, isBlank)
	if len(words) > 0 && (is(words[0], "POST") || is(words[0], "HOST:") || len(words) == 3 && bytes.HasPrefix(words[2], []byte("HTTP/"))) {
		return nil, 0, errForeign
	}
	args, ok := splitInline(line)
	if !ok {
		return nil, 0, protocolError("unbalanced quotes in request")
	} else if len(args) > limit.count {
		return nil, 0, protocolError("%d arguments, and the limit is %d", len(args), limit.count)
	}
	return args, len(line), nil
}

// is reports whether an argument is a word, in any case.
func is(arg []byte, word string) bool {
	return len(arg) == len(word) && bytes.EqualFold(arg, []byte(word))
}
