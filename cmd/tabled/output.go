package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// errOutputClosed ends a command quietly when its reader has had enough, as
// head has.
var errOutputClosed = errors.New("standard output is closed")

// output is standard output, with its errors named.
type output struct{ io.Writer }

func (o output) Write(p []byte) (int, error) {
	n, err := o.Writer.Write(p)
	switch {
	case errors.Is(err, syscall.EPIPE):
		return n, errOutputClosed
	case err != nil:
		return n, fmt.Errorf("the output is incomplete: %w", err)
	}
	return n, nil
}

func (a *app) bufferedOutput() *bufio.Writer { return bufio.NewWriterSize(output{a.stdout}, 64<<10) }

func (a *app) printLine(line string) error {
	_, err := io.WriteString(output{a.stdout}, line+"\n")
	return err
}

// printJSON prints one line. It also escapes the control characters that JSON
// lets through and a terminal would obey.
func (a *app) printJSON(value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var line strings.Builder
	for _, r := range string(encoded) {
		if unicode.IsControl(r) {
			fmt.Fprintf(&line, `\u%04x`, r)
		} else {
			line.WriteRune(r)
		}
	}
	return a.printLine(line.String())
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// printable returns text with Go's escapes for all that a terminal would obey
// or garble, except newlines and tabs.
func printable(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, width := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && width == 1 || unicode.IsControl(r) && r != '\n' && r != '\t' {
			out.WriteString(strings.Trim(strconv.Quote(text[:width]), `"`))
		} else {
			out.WriteString(text[:width])
		}
		text = text[width:]
	}
	return out.String()
}

// regularSize returns the size of a regular file, or false for a pipe or a terminal.
func regularSize(file *os.File) (int64, bool) {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return 0, false
	}
	return info.Size(), true
}
