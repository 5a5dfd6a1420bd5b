package rowio

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/internal/app/rowio/lines"
	"github.com/tabled/tabled/log"
)

// sheet reads CSV and TSV. A cell is text: it is never a number, nor a delete.
type sheet struct {
	cells *cellReader
	names []string // folded; empty for a column with no name
	least int      // the cells that a row must have

	key, value int
	members    []member // of the object that is the value, or nil
	// unnamed are the columns that must be empty, lest an object of all columns
	// drop their text.
	unnamed []int

	buffer  []byte
	lastKey string

	repeatedHeaders, paddedKeys int
}

type member struct {
	name   string
	column int
}

func openSheet(file *lines.Reader, columns Columns) (Reader, error) {
	columns.Key = cmp.Or(columns.Key, "key")
	d, err := findDialect(file, columns.Key)
	if err != nil {
		return nil, err
	}
	s := &sheet{cells: newCellReader(file, d)}
	header, err := s.cells.next()
	if err != nil {
		return nil, err
	}
	for i, name := range header {
		if s.names = append(s.names, fold(name)); !isBlank(name) {
			s.least = i + 1
		}
	}
	if err := s.choose(columns); err != nil {
		return nil, s.cells.bad(err)
	}
	return s, nil
}

// choose finds the columns of the key and the value.
func (s *sheet) choose(columns Columns) (err error) {
	if s.key, err = s.column(columns.Key); err != nil {
		return err
	}
	if columns.Value == "" && len(columns.JSON) == 0 {
		var named []string
		for i, name := range s.names {
			if name == "" {
				s.unnamed = append(s.unnamed, i)
			} else {
				named = append(named, name)
			}
		}
		switch hasValue := slices.Contains(named, "value") && s.names[s.key] != "value"; {
		case hasValue && len(named) == 2:
			columns.Value = "value"
		case hasValue && s.names[s.key] == "key":
			return errors.New("there are more columns than key and value; give --value-column value to leave them out, or list those to keep in --json-columns")
		default:
			// Sorted, so that the order of the columns makes no difference.
			columns.JSON = slices.Sorted(slices.Values(named))
		}
	}
	if columns.Value != "" {
		s.value, err = s.column(columns.Value)
		return err
	}
	for _, name := range columns.JSON {
		column, err := s.column(name)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(s.members, func(m member) bool { return m.column == column }) {
			return fmt.Errorf("--json-columns has %.80q twice; keep one", name)
		}
		s.members = append(s.members, member{strings.TrimSpace(name), column})
	}
	return nil
}

func (s *sheet) column(name string) (int, error) {
	i := slices.Index(s.names, fold(name))
	switch {
	case i < 0 || isBlank(name):
		return 0, fmt.Errorf("the header has no column %.80q", name)
	case slices.Contains(s.names[i+1:], s.names[i]):
		return 0, fmt.Errorf("the header has the column %.80q twice; rename one", name)
	}
	return i, nil
}

func (s *sheet) Line() int { return s.cells.file.Number() }

func (*sheet) InFileOrder() bool { return true }

func (*sheet) Close() error { return nil }

func (s *sheet) Warnings() []string {
	var warnings []string
	note := func(count int, what string) {
		if count > 0 {
			warnings = append(warnings, fmt.Sprintf("%s: %d", what, count))
		}
	}
	note(s.repeatedHeaders, "rows that repeat the header are left out")
	note(s.paddedKeys, "keys start or end with a space, which is kept")
	if slices.Contains([]string{"total", "totals", "grand total", "sum"}, strings.TrimSuffix(fold(s.lastKey), ":")) {
		warnings = append(warnings, fmt.Sprintf("the last row looks like a total, and is taken as the key %q", s.lastKey))
	}
	return warnings
}

func (s *sheet) Next() (log.Record, error) {
	for {
		cells, err := s.cells.next()
		switch {
		case err != nil:
			return log.Record{}, err
		case !slices.ContainsFunc(cells, func(cell string) bool { return !isBlank(cell) }):
			continue
		}
		if err := s.check(cells); err != nil {
			return log.Record{}, s.cells.bad(err)
		}
		if !s.isHeader(cells) {
			return s.record(cells), nil
		}
		s.repeatedHeaders++
	}
}

func (s *sheet) check(cells []string) error {
	switch {
	case len(cells) > len(s.names):
		return fmt.Errorf("%d cells where the header has %d; put quotes around a cell that has %q in it", len(cells), len(s.names), s.cells.delimiter)
	case len(cells) < s.least:
		return fmt.Errorf("only %d of the header's %d cells; add the empty ones, or remove the line if it is not a row", len(cells), s.least)
	case isBlank(cells[s.key]):
		return fmt.Errorf("no key in the column %.80q; fill it in, or remove the row", s.names[s.key])
	}
	for _, i := range s.unnamed {
		if i < len(cells) && !isBlank(cells[i]) {
			return fmt.Errorf("column %d has text and no name; name it in the header, or choose columns with --value-column or --json-columns", i+1)
		}
	}
	return nil
}

// isHeader reports whether a row is the header again, as in files that were joined.
func (s *sheet) isHeader(cells []string) bool {
	return strings.EqualFold(strings.TrimSpace(cells[s.key]), s.names[s.key]) &&
		slices.EqualFunc(cells[:s.least], s.names[:s.least], func(cell, name string) bool { return fold(cell) == name })
}

func (s *sheet) record(cells []string) log.Record {
	key := cells[s.key]
	s.lastKey = key
	if strings.TrimSpace(key) != key {
		s.paddedKeys++
	}
	data := s.buffer[:0]
	data = append(data, key...)
	if s.members == nil {
		data = append(data, cells[s.value]...)
	} else {
		data = append(data, '{')
		for _, m := range s.members {
			data = append(jsonl.AppendString(data, m.name), ':')
			data = append(jsonl.AppendString(data, cells[m.column]), ',')
		}
		data[len(data)-1] = '}'
	}
	s.buffer = data
	return log.Record{Key: data[:len(key):len(key)], Value: data[len(key):]}
}
