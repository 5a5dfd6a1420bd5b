// Package credential reads secrets, certificates and keys as people keep them,
// and fetches OAuth 2 tokens. No error of its repeats a secret.
package credential

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes leaves room for a bundle of every public authority.
const maxFileBytes = 4 << 20

// Source is a value that is given outright or in a file. It never prints the
// value. The zero Source is not set.
type Source struct {
	// Name is the flag or the setting that gave it, for errors.
	Name string
	// Value is used unless File is set.
	Value, File string
}

// RegisterFile adds a flag that names the source's file.
func (s *Source) RegisterFile(flags *pflag.FlagSet, name, usage string) {
	s.Name = "--" + name
	flags.StringVar(&s.File, name, "", usage)
}

// RegisterSecret adds a flag for the value, and one for its file.
func (s *Source) RegisterSecret(flags *pflag.FlagSet, name, usage string) {
	s.Name = "--" + name + "[-file]"
	flags.StringVar(&s.Value, name, "", usage)
	flags.StringVar(&s.File, name+"-file", "", "read --"+name+" from a `FILE`")
}

// Check refuses a source that is given twice.
func (s Source) Check() error {
	if s.Value != "" && s.File != "" {
		return fmt.Errorf("%s is given both outright and as a file; drop one, from the flags or the TABLED_ variables", s)
	}
	return nil
}

// IsSet reports whether there is a value or a file.
func (s Source) IsSet() bool { return s.Value != "" || s.File != "" }

// Or returns s if it is set, or else other.
func (s Source) Or(other Source) Source {
	if s.IsSet() {
		return s
	}
	return other
}

// Format prints the name alone.
func (s Source) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.Name) }

// Bytes returns the value, or what the file holds now.
func (s Source) Bytes() ([]byte, error) {
	if s.File == "" {
		return []byte(s.Value), nil
	}
	file, err := os.Open(s.File)
	if err != nil {
		return nil, s.unreadable(err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, s.unreadable(err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s: the file has more than %d MiB; check the path", s.Name, maxFileBytes>>20)
	}
	return data, nil
}

// unreadable leaves the path out, since it may be the secret itself, given in
// the wrong place.
func (s Source) unreadable(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: cannot read the file: %w; check the path", s.Name, err)
}

// Secret returns the value, or the file's one line that is not blank, without its end.
func (s Source) Secret() (string, error) {
	if s.File == "" {
		return s.Value, nil
	}
	text, err := s.Text()
	if err != nil {
		return "", err
	}
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\r' || r == '\n' })
	if lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" }); len(lines) != 1 {
		return "", fmt.Errorf("%s: the file is empty or has several lines; put the secret alone in it", s.Name)
	}
	return lines[0], nil
}

// Text returns the value, or the text that the file holds now.
func (s Source) Text() (string, error) {
	data, err := s.Bytes()
	text := Text(data)
	if strings.Contains(text, "\x00") {
		return "", fmt.Errorf("%s: %w", s.Name, ErrZeroByte)
	}
	return text, err
}

// Text decodes a text file as its byte-order mark says. One with no mark is
// UTF-8, or else Latin-1, in which Java writes its properties.
func Text(data []byte) string {
	unmarked := encoding.Nop
	if !utf8.Valid(data) {
		unmarked = charmap.ISO8859_1
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(unmarked.NewDecoder()), data) // these replace damage, and never fail
	return strings.TrimLeft(string(text), "\ufeff")
}

// ErrZeroByte is for a text file that has one.
var ErrZeroByte = errors.New("the file has a zero byte, as UTF-16 without a byte-order mark does; save it as UTF-8")

// Tokens returns a source of the token in s. It reads a regular file again at
// each call, so that the token can be rotated, and a pipe only once.
func (s Source) Tokens() (func(context.Context) (string, error), error) {
	first, err := s.Secret()
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(s.File); err != nil || !info.Mode().IsRegular() {
		s = Source{Value: first}
	}
	return func(context.Context) (string, error) {
		token, err := s.Secret()
		return strings.TrimSpace(token), err
	}, nil
}
