package rowio

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tabled/tabled/internal/app/rowio/lines"
)

// dialect is how a sheet separates its cells.
type dialect struct {
	delimiter rune
	spaced    bool // a space follows each delimiter
}

// cellReader splits rows into cells with encoding/csv. It feeds that one line at
// a time, and so knows which lines each row came from.
type cellReader struct {
	dialect
	file        *lines.Reader
	csv         *csv.Reader
	maxRowBytes int

	start  int    // the number of the row's first line
	row    []byte // its lines so far, each ended by LF
	served int
}

func newCellReader(file *lines.Reader, d dialect) *cellReader {
	c := &cellReader{dialect: d, file: file, maxRowBytes: lines.MaxBytes}
	c.csv = csv.NewReader(c)
	c.csv.Comma, c.csv.TrimLeadingSpace = d.delimiter, d.spaced
	c.csv.FieldsPerRecord, c.csv.ReuseRecord = -1, true
	return c
}

// Read is for c.csv alone.
func (c *cellReader) Read(p []byte) (int, error) {
	for c.served == len(c.row) {
		if len(c.row) > c.maxRowBytes {
			return 0, fmt.Errorf("line %d: a quote is still open after %d MiB; close it", c.start, c.maxRowBytes>>20)
		}
		line, err := c.file.Next()
		if err != nil {
			return 0, err
		}
		if len(c.row) == 0 {
			if len(lines.Trim(line)) == 0 {
				continue
			}
			c.start, line = c.file.Number(), withoutBOM(line)
		}
		c.row = append(append(c.row, line...), '\n')
	}
	n := copy(p, c.row[c.served:])
	c.served += n
	return n, nil
}

func withoutBOM(line []byte) []byte { return bytes.TrimLeft(line, "\ufeff") }

// next returns the cells of the next row. The slice lasts until the next call.
func (c *cellReader) next() ([]string, error) {
	c.row, c.served = c.row[:0], 0
	cells, err := c.csv.Read()
	var syntax *csv.ParseError
	switch {
	case err != nil && !errors.As(err, &syntax):
		return nil, err
	case !utf8.Valid(c.row):
		return nil, c.bad(errNotUTF8)
	case err == nil:
		return cells, nil
	}
	if cells, ok := c.unquoted(); ok {
		return cells, nil
	}
	return nil, c.bad(errors.New(`a quote is unclosed or out of place; put the whole cell in quotes, and write each quote in it as ""`))
}

var errNotUTF8 = errors.New("the text is not valid Unicode; save the file as CSV UTF-8, or convert it: iconv -f WINDOWS-1252 -t UTF-8")

// unquoted splits a row whose quotes are all inside cells, as in 5" or {"a":1}.
// The LazyQuotes of encoding/csv would also let an open quote swallow rows.
func (c *cellReader) unquoted() ([]string, bool) {
	cells := strings.Split(string(c.row[:len(c.row)-1]), string(c.delimiter))
	for i, cell := range cells {
		trimmed := strings.TrimLeft(cell, " \t")
		if strings.HasPrefix(trimmed, `"`) {
			return nil, false
		}
		if c.spaced {
			cells[i] = trimmed
		}
	}
	return cells, true
}

// bad returns the error for the row that next read last.
func (c *cellReader) bad(cause error) error {
	line, _, _ := bytes.Cut(c.row, []byte("\n"))
	return lines.Bad(c.start, line, cause)
}
