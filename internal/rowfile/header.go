package rowfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tabled/tabled/internal/lines"
)

const (
	delimiters = ",;\t|"
	// The header is among this many lines that are not blank, and no longer than
	// maxHeaderBytes.
	maxHeaderSearch = 20
	maxHeaderBytes  = 1 << 20
)

// title is a line above the header.
type title struct {
	number int
	text   []byte
}

// findHeader reads up to the first line that names the key column and another,
// and leaves that unread. It returns how many lines of text it passed over.
func findHeader(file *lines.Reader, key string) (dialect, int, error) {
	var titles []title
	for len(titles) < maxHeaderSearch {
		line, err := file.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return dialect{}, 0, err
		}
		if len(bytes.Trim(lines.Trim(line), delimiters)) == 0 {
			continue
		}
		line = withoutBOM(line[:min(len(line), maxHeaderBytes)])
		if d, width := headerDialect(line, key); width > 0 {
			file.Unread()
			return d, len(titles), checkTitles(titles, d, width, file.Number()+1)
		}
		titles = append(titles, title{file.Number(), bytes.Clone(line)})
	}
	return dialect{}, 0, noHeader(titles, key)
}

// headerDialect returns the dialect in which a line has the key column and the
// most names, with their number, or 0.
func headerDialect(line []byte, key string) (best dialect, width int) {
	for _, delimiter := range delimiters {
		d := dialect{delimiter: delimiter}
		if delimiter != '\t' {
			bare := bytes.TrimRight(line, string(delimiter)+" ")
			d.spaced = bytes.Count(bare, []byte{byte(delimiter), ' '}) == len(d.split(bare))-1
		}
		names := d.filled(line)
		if len(names) > max(width, 1) && slices.ContainsFunc(names, func(name string) bool { return fold(name) == fold(key) }) {
			best, width = d, len(names)
		}
	}
	return best, width
}

// checkTitles refuses a line above the header that may be a row, or the true
// header: the key column's name can be a cell's text too.
func checkTitles(titles []title, d dialect, width, header int) error {
	for _, t := range titles {
		if len(d.filled(t.text)) >= width && !bytes.HasPrefix(t.text, []byte("#")) {
			return lines.Bad(t.number, t.text, fmt.Errorf(
				"has as many cells as line %d, which names the key column; remove it if it is a title, or give --key-column if it is the header", header))
		}
	}
	return nil
}

// noHeader quotes the line that looks most like a header.
func noHeader(titles []title, key string) error {
	if len(titles) == 0 {
		return errors.New("the file has no header")
	}
	likely, width := titles[0], 0
	for _, t := range titles {
		for _, delimiter := range delimiters {
			if n := len(dialect{delimiter: delimiter}.filled(t.text)); n > width {
				likely, width = t, n
			}
		}
	}
	cause := fmt.Errorf("no header has a column %.80q; name the key's column with --key-column, or add a header", key)
	switch {
	case !utf8.Valid(likely.text):
		cause = errNotUTF8
	case width < 2:
		cause = errors.New("no header with two columns or more; separate them with commas, semicolons, tabs or |")
	}
	return fmt.Errorf("%w\n%s", lines.Bad(likely.number, likely.text, cause), dumpAdvice)
}

// split returns the cells of one line, however it is quoted.
func (d dialect) split(line []byte) []string {
	reader := csv.NewReader(bytes.NewReader(line))
	reader.Comma, reader.TrimLeadingSpace, reader.LazyQuotes = d.delimiter, d.spaced, true
	cells, _ := reader.Read() // only an empty line fails, and has no cells
	return cells
}

func (d dialect) filled(line []byte) []string { return slices.DeleteFunc(d.split(line), isBlank) }

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }

// fold gives the one spelling of a column's name.
func fold(name string) string { return strings.ToLower(strings.Join(strings.Fields(name), " ")) }
