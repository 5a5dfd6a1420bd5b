package redis

import (
	"bytes"
	"encoding/hex"
	"strings"
)

func isBlank(r rune) bool { return r <= ' ' }

// splitInline returns the arguments on a line. One that starts with a quote runs to the
// matching one, which a blank must follow.
func splitInline(line []byte) (args [][]byte, ok bool) {
	for {
		if line = bytes.TrimLeftFunc(line, isBlank); len(line) == 0 {
			return args, true
		}
		var arg []byte
		if line[0] != '"' && line[0] != '\'' {
			end := bytes.IndexFunc(line, isBlank) // the line has its end
			arg, line = line[:end:end], line[end:]
		} else if arg, line, ok = unquote(line); !ok || line[0] > ' ' {
			return nil, false
		}
		args = append(args, arg)
	}
}

// unquote reads the quoted argument that starts a line. In single quotes, only the quote has an escape.
func unquote(line []byte) (arg, rest []byte, ok bool) {
	mark, arg := line[0], []byte{}
	for rest = line[1:]; len(rest) > 1; { // the last byte ends the line
		b, size := rest[0], 1
		switch {
		case b == mark:
			return arg, rest[1:], true
		case b == '\\' && (mark == '"' || rest[1] == mark):
			b, size = unescape(rest)
		}
		arg, rest = append(arg, b), rest[size:]
	}
	return nil, nil, false
}

// unescape reads the escape that starts text, such as \n or \x00.
func unescape(text []byte) (b byte, size int) {
	if text[1] == 'x' && len(text) >= 4 {
		if decoded, err := hex.AppendDecode(nil, text[2:4]); err == nil {
			return decoded[0], 4
		}
	} else if i := strings.IndexByte("nrtba", text[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return text[1], 2
}
