package redis

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/tabled/tabled/internal/testkit/resp"
)

var smallLimit = sizeLimit{count: 8, bytes: 200}

// parseAll gives a parser its input some bytes at a time, and returns the most that it had to hold.
func parseAll(input []byte, step int) (commands [][]string, held int, err error) {
	var p parser
	for start, end := 0, 0; end < len(input); {
		for end = min(end+step, len(input)); ; {
			args, size, err := p.next(input[start:end], smallLimit)
			if err != nil {
				return commands, held, err
			} else if size == 0 {
				held = max(held, end-start)
				break
			}
			words := []string{}
			for _, arg := range args {
				words = append(words, string(arg))
			}
			commands, start = append(commands, words), start+size
		}
	}
	return commands, held, nil
}

var parserCases = map[string]string{
	"*2\r\n$3\r\nGET\r\n$0\r\n\r\n*0\r\n":     `[["GET" ""] []] <nil>`,
	"*1\r\n$4\r\na\r\nb\r\n":                  `[["a\r\nb"]] <nil>`,
	"get  t:a\nPING\r\n\r\n":                  `[["get" "t:a"] ["PING"] []] <nil>`,
	"*1\r\n$3\r\nGE":                          `[] <nil>`,
	"*9\r\n":                                  `[] ERR Protocol error: 9 arguments`,
	"*1\r\n$999999999\r\n":                    `[] ERR Protocol error: the command is longer`,
	"*1\r\n$18446744073709551617\r\n":         `[] ERR Protocol error: a length`,
	"*-1\r\n":                                 `[] ERR Protocol error: a length`,
	"*1\r\n$\r\n":                             `[] ERR Protocol error: a length`,
	"*1\r\n:1\r\n":                            `[] ERR Protocol error: expected '$'`,
	"*1\r\n$1\r\nab\r\n":                      `[] ERR Protocol error: an argument is longer`,
	"SET t:a \"b c\"\r\n":                     `[["SET" "t:a" "b c"]] <nil>`,
	`"" 'a\'\n' "\x41\xg\n\"" {"a":1}` + "\n": `[["" "a'\\n" "Axg\n\"" "{\"a\":1}"]] <nil>`,
	"GET \"a\\\"\n":                           `[] ERR Protocol error: unbalanced quotes`,
	"GET \"a\"b\n":                            `[] ERR Protocol error: unbalanced quotes`,
	strings.Repeat("a", 201):                  `[] ERR Protocol error: an inline command is longer`,
	"POST / HTTP/1.1\r\n":                     `[] not the Redis protocol`,
	"GET /t:a HTTP/1.1\r\n":                   `[] not the Redis protocol`,
	"host: localhost\r\n":                     `[] not the Redis protocol`,
	"\x16\x03\x01\nDEL t:a\n":                 `[] not the Redis protocol`,
}

func TestParser(t *testing.T) {
	for input, want := range parserCases {
		commands, _, err := parseAll([]byte(input), len(input))
		if got := fmt.Sprintf("%q %v", commands, err); !strings.HasPrefix(got, want) {
			t.Errorf("%q gives %s, want %s", input, got, want)
		}
	}
}

func FuzzParser(f *testing.F) {
	for input := range parserCases {
		f.Add([]byte(input))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		whole, _, wholeErr := parseAll(input, len(input))
		slow, held, slowErr := parseAll(input, 1)
		if !reflect.DeepEqual(whole, slow) || fmt.Sprint(wholeErr) != fmt.Sprint(slowErr) {
			t.Fatalf("at once: %q, %v; by the byte: %q, %v", whole, wholeErr, slow, slowErr)
		}
		if header := len("$123456789\r\n"); held > smallLimit.bytes+header {
			t.Fatalf("%d bytes were held", held)
		}
		for _, words := range whole {
			if wire := resp.Encode(words); len(wire) <= smallLimit.bytes {
				if again, _, err := parseAll(wire, 7); err != nil || !reflect.DeepEqual(again, [][]string{words}) {
					t.Fatalf("%q comes back as %q, %v", words, again, err)
				}
			}
		}
	})
}
