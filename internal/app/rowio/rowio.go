// Package rowio streams the records of a file to import, and tells its format:
// JSON Lines, a dump of kcat -J, or a sheet, which is CSV or TSV with a header.
package rowio

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tabled/tabled/internal/app/rowio/jsonl"
	"github.com/tabled/tabled/internal/app/rowio/lines"
	"github.com/tabled/tabled/log"
)

// Reader streams the records of a file.
type Reader interface {
	// Next returns the next record, which lasts until the next call, or
	// [io.EOF]. It can go on after a [*lines.BadLineError].
	Next() (log.Record, error)
	// Line returns the number of the line where the last record ended.
	Line() int
	// Warnings describes what Next has passed over or found doubtful.
	Warnings() []string
	// InFileOrder is false of a dump of kcat, once Next has found the file to be one.
	InFileOrder() bool
	// Close removes any temporary file.
	Close() error
}

// Columns says how a sheet's rows become records. Names match in any letter case.
// With neither Value nor JSON, the value is the column "value" if only the key is
// beside it, and otherwise an object of all columns, named in lower case.
type Columns struct {
	Key   string   // empty means "key"
	Value string   // the column that is the value
	JSON  []string // the columns of an object that is the value, spelled as here
}

func (c Columns) given() bool { return c.Key != "" || c.Value != "" || len(c.JSON) > 0 }

const dumpAdvice = `Text from kcat -K, kafka-console-consumer or pulsar-client is not imported: it cannot tell a delete from a value,
or a new line from a new record. Make a dump that can:
  kcat -C -b BROKER -t TOPIC -e -J > dump.jsonl
  tabled --log kafka://BROKER export TOPIC > dump.jsonl   (or --log pulsar://BROKER)`

// Open reads as far as it must to tell r's format. A file is a sheet only if its
// name or the columns say so, since a topic's dump as text can look like one.
//
// A dump of kcat is sorted, in about memoryBudget bytes and until ctx ends.
func Open(ctx context.Context, r io.Reader, name string, columns Columns, memoryBudget int) (Reader, error) {
	if columns.Value != "" && len(columns.JSON) > 0 {
		return nil, errors.New("give --value-column or --json-columns, not both")
	}
	file := lines.NewReader(r)
	var first []byte
	for len(first) == 0 {
		line, err := file.Next()
		if errors.Is(err, io.EOF) {
			return newJSONLines(ctx, jsonl.FromLines(file), memoryBudget), nil
		} else if err != nil {
			return nil, err
		}
		first = lines.Trim(line)
	}
	number := file.Number()
	file.Unread()

	isObject := first[0] == '{' && json.Valid(first)
	hasSheetName := slices.Contains([]string{".csv", ".tsv", ".tab"}, strings.ToLower(filepath.Ext(name)))
	switch {
	case isObject && columns.given():
		return nil, lines.Bad(number, first, errors.New("this is JSON, and columns are for CSV and TSV; leave their flags out"))
	case !isObject && (hasSheetName || columns.given()):
		return openSheet(file, columns)
	case isObject || (first[0] == '{' || first[0] == '[') && !isKeyAndValue(first):
		return newJSONLines(ctx, jsonl.FromLines(file), memoryBudget), nil
	}
	err := errors.New("not a JSON object; remove the line if it is a title or a comment, or give --key-column if the file is CSV or TSV")
	return nil, fmt.Errorf("%w\n%s", lines.Bad(number, first, err), dumpAdvice)
}

// isKeyAndValue reports whether a line is a JSON key, a separator and a value,
// as a topic's dump as text has them.
func isKeyAndValue(line []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(line))
	if decoder.Decode(new(json.RawMessage)) != nil {
		return false
	}
	rest := line[decoder.InputOffset():]
	return len(rest) > 0 && strings.IndexByte("\t:|", rest[0]) >= 0
}
