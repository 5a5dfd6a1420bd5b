package rowio

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tabled/tabled/internal/app/rowio/lines"
)

const (
	delimiters     = ",;\t|"
	maxHeaderBytes = 1 << 20
)

// findDialect reads up to the header, and leaves that unread. It is the first line
// with text, other than the sep= line that Excel knows.
func findDialect(file *lines.Reader, key string) (dialect, error) {
	for {
		line, err := file.Next()
		if errors.Is(err, io.EOF) {
			return dialect{}, errors.New("the file has no header")
		} else if err != nil {
			return dialect{}, err
		}
		if text := string(bytes.Trim(lines.Trim(line), delimiters+`"`)); text == "" || text == "sep=" {
			continue
		}
		line = withoutBOM(line[:min(len(line), maxHeaderBytes)])
		if d, width := headerDialect(line, key); width > 0 {
			file.Unread()
			return d, nil
		}
		cause := fmt.Errorf("no header has a column %.80q; name the key's column with --key-column, add a header, or remove the line if it is a title or a comment", key)
		if !utf8.Valid(line) {
			cause = errNotUTF8
		} else if !bytes.ContainsAny(line, delimiters) {
			cause = errors.New("not a header with two columns or more; remove the line if it is a title or a comment, or separate the columns with commas, semicolons, tabs or |")
		}
		return dialect{}, fmt.Errorf("%w\n%s", lines.Bad(file.Number(), line, cause), dumpAdvice)
	}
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
