// Package credential reads secrets, certificates and keys as people keep them,
// and fetches OAuth 2 tokens. No error of its repeats a secret.
package credential

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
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

// Secret returns the value, or the file's one line without its end.
func (s Source) Secret() (string, error) {
	if s.File == "" {
		return s.Value, nil
	}
	data, err := s.Bytes()
	if err != nil {
		return "", err
	}
	line := strings.Trim(Text(data), "\r\n")
	if line == "" || strings.ContainsAny(line, "\r\n") {
		return "", fmt.Errorf("%s: the file is empty or has several lines; put the secret alone in it", s.Name)
	}
	return line, nil
}

// Text decodes a text file that starts with ASCII or a byte-order mark: as
// UTF-16 or UTF-8, or else as Latin-1, which is Java's choice.
func Text(data []byte) string {
	decoding := encoding.Nop
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe")) || len(data) > 1 && data[0] != 0 && data[1] == 0:
		decoding = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(data, []byte("\xfe\xff")) || len(data) > 1 && data[0] == 0 && data[1] != 0:
		decoding = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case !utf8.Valid(data):
		decoding = charmap.ISO8859_1
	}
	text, _ := decoding.NewDecoder().Bytes(data) // these replace damage, and never fail
	return strings.TrimLeft(string(text), "\ufeff")
}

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
