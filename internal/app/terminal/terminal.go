// Package terminal keeps users' text from driving a terminal, and draws progress on one.
package terminal

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Is reports whether a file is a terminal.
func Is(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// Printable returns text with Go's escapes for all that a terminal would obey
// or garble, except newlines and tabs.
func Printable(text string) string {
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

// JSON returns JSON text with escapes for the control characters that JSON lets
// through and a terminal would obey.
func JSON(encoded []byte) string {
	var line strings.Builder
	for _, r := range string(encoded) {
		if unicode.IsControl(r) {
			fmt.Fprintf(&line, `\u%04x`, r)
		} else {
			line.WriteRune(r)
		}
	}
	return line.String()
}
