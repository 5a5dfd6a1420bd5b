package rowio

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tabled/tabled/internal/app/rowio/lines"
	"github.com/tabled/tabled/log"
)

func readAll(r io.Reader, name string, columns Columns) (records string, warnings []string, err error) {
	rows, err := Open(context.Background(), r, name, columns, 1<<20)
	if err != nil {
		return "", nil, err
	}
	defer rows.Close()
	for {
		record, err := rows.Next()
		switch {
		case errors.Is(err, io.EOF):
			return records, rows.Warnings(), nil
		case err != nil:
			return records, nil, err
		case record.Value == nil:
			records += fmt.Sprintf("%s deleted\n", record.Key)
		default:
			records += fmt.Sprintf("%s=%s\n", record.Key, record.Value)
		}
	}
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestASheetReadsTheSameHoweverItWasSaved(t *testing.T) {
	const (
		header = "id,name,note\n"
		first  = "007,Zoë,\"two\n\nlines \"\"here\"\"\"\n"
		second = "8,😀,\n"
		file   = header + first + second
		want   = `007={"id":"007","name":"Zoë","note":"two\n\nlines \"here\""}` + "\n" + `8={"id":"8","name":"😀","note":""}` + "\n"
	)
	with := func(from, to string) string { return strings.ReplaceAll(file, from, to) }
	for name, saved := range map[string]string{
		"plain":           file,
		"no last newline": strings.TrimSpace(file),
		"BOM":             "\ufeff" + with("id", `"id"`),
		"CRLF":            with("\n", "\r\n"),
		"CR":              with("\n", "\r"),
		"UTF-16LE, tabs":  inUTF16(binary.LittleEndian, "\ufeff"+with(",", "\t")),
		"UTF-16BE":        inUTF16(binary.BigEndian, "\ufeff"+file),
		"semicolons":      with(",", ";"),
		"bars":            with(",", "|"),
		"spaced":          with(",", ", "),
		"sep line":        "sep=;\n" + with(",", ";"),
		"blank lines":     "\n" + header + " \n" + first + ",,\n\n" + second + "\x1a",
		"header's case":   " ID ,Name,NOTE\n" + first + second,
		"empty columns":   ",id,name,note,,\n," + first + ",8,😀,,,\n",
		"other order":     "note,id,name\n\"two\n\nlines \"\"here\"\"\",007,Zoë\n,8,😀\n",
		"joined":          header + first + "\ufeff" + header + second,
	} {
		for _, r := range []io.Reader{strings.NewReader(saved), iotest.OneByteReader(strings.NewReader(saved))} {
			if got, _, err := readAll(r, "-", Columns{Key: "Id"}); got != want || err != nil {
				t.Errorf("%s: read %s, %v", name, got, err)
			}
		}
	}
}

func TestColumnsMakeTheValue(t *testing.T) {
	for _, c := range []struct {
		file    string
		columns Columns
		want    string
	}{
		{"Value,Key\n1,a\n,b\nnull,c\n", Columns{}, "a=1\nb=\nc=null\n"},
		{"key\tvalue\na\t{\"x\":1,\"y\":\"\\n\"}\nb\t5\" nail\nc\t\n", Columns{}, `a={"x":1,"y":"\n"}` + "\nb=5\" nail\nc=\n"},
		{"key,value\na, 1 \n", Columns{}, "a= 1 \n"},
		{"id,value\na,1\n", Columns{Key: "id"}, "a=1\n"},
		{"id,unit,value\na,m,1\n", Columns{Key: "id"}, `a={"id":"a","unit":"m","value":"1"}` + "\n"},
		{",id,x,x,Name\n0,a,1,2,Al\n", Columns{Key: "id", Value: "name"}, "a=Al\n"},
		{"key;AGE;firstname\na;3,5;Al\n", Columns{JSON: []string{"firstName", "age"}}, `a={"firstName":"Al","age":"3,5"}` + "\n"},
		{"key,value\n", Columns{}, ""},
		{"\n", Columns{}, ""},
		{`{"key":"a","value":null}`, Columns{}, "a deleted\n"},
	} {
		if got, _, err := readAll(strings.NewReader(c.file), "A.CSV", c.columns); got != c.want || err != nil {
			t.Errorf("%q: read %q, %v; want %q", c.file, got, err, c.want)
		}
	}
}

func TestWhatIsLeftOutIsTold(t *testing.T) {
	_, got, err := readAll(strings.NewReader("key,value\na ,1\nkey,value\nTotal,1\n"), "a.csv", Columns{})
	want := []string{
		"rows that repeat the header are left out: 1",
		"keys start or end with a space, which is kept: 1",
		`the last row looks like a total, and is taken as the key "Total"`,
	}
	if !slices.Equal(got, want) || err != nil {
		t.Errorf("warned %q, %v", got, err)
	}
}

func TestBadRowsAreNumberedAndQuoted(t *testing.T) {
	for row, cause := range map[string]string{
		"b":          "only 1 of the header's 2 cells",
		"b,1,2,3":    "4 cells where the header has 3",
		"b,1,2":      "column 3 has text and no name",
		",1":         "no key",
		`b,"1`:       "quote",
		`b,"1" or 2`: "quote",
		`b, "1,2"`:   "quote",
		"b,caf\xe9":  "UTF-8",
	} {
		got, _, err := readAll(strings.NewReader("key,value,\r\na,\"1\r\n2\"\r\n\r\n"+row+"\r\nc,3\r\n"), "a.csv", Columns{})
		text := fmt.Sprint(err)
		if got != "a=1\n2\n" || !strings.HasPrefix(text, "line 5: ") || !strings.Contains(text, cause) || utf8.ValidString(row) && !strings.HasSuffix(text, row) {
			t.Errorf("%q: read %q, %v; want an error with %q", row, got, err, cause)
		}
	}
}

func TestFilesThatAreRefusedWhole(t *testing.T) {
	const better = "kcat -C -b BROKER -t TOPIC -e -J"
	for _, c := range []struct {
		name, file string
		columns    Columns
		want       string
	}{
		{"dump.txt", "a:1\nb:\n", Columns{}, better},
		{"dump.jsonl", "key\tvalue\nb\tnull\n", Columns{}, better},
		{"dump.tsv", "a\t1\nb\tnull\n", Columns{}, better},
		{"-", `{"id":1}` + "\t" + `{"name":"a"}`, Columns{}, better},
		{"-", "----- got message -----\nkey:[a], properties:[], content:1\n", Columns{}, better},
		{"a.tsv", "a\t1\nkey\tvalue\nb\t2\n", Columns{}, `line 1: no header has a column "key"`},
		{"a.csv", "\nid,name\n1,a\n", Columns{}, `line 2: no header has a column "key"`},
		{"a.csv", "Users\nkey,value\n", Columns{}, "remove the line if it is a title"},
		{"a.csv", "# one,two\nkey,value\n", Columns{}, "remove the line if it is a title"},
		{"a.csv", inUTF16(binary.BigEndian, "key,value\n"), Columns{}, "UTF-16 without a byte-order mark"},
		{"-", inUTF16(binary.LittleEndian, "{}"), Columns{}, "UTF-16 without a byte-order mark"},
		{"a.csv", "key value\na 1\n", Columns{}, "two columns or more"},
		{"a.csv", "key,value,note\n", Columns{}, "--value-column"},
		{"a.csv", "key,a,A\n", Columns{}, `"a" twice`},
		{"a.csv", "key,a\n", Columns{Value: "b"}, `no column "b"`},
		{"a.csv", "key,a\n", Columns{JSON: []string{"a", "A"}}, `"A" twice`},
		{"a.csv", "key,a\n", Columns{Value: "a", JSON: []string{"a"}}, "not both"},
		{"-", `{"id":"1"}`, Columns{Key: "id"}, "this is JSON"},
		{"-", "[\n{}]", Columns{}, "jq -c"},
		{"a.csv", "PK\x03\x04...", Columns{}, "workbook"},
		{"-", "\x1f\x8b\x08\x00", Columns{}, "gzip -dc"},
		{"-", "\xff\xfe\x00\x00{\x00\x00\x00", Columns{}, "UTF-32"},
	} {
		if got, _, err := readAll(strings.NewReader(c.file), c.name, c.columns); got != "" || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%q: read %q, %v; want an error with %q", c.file, got, err, c.want)
		}
	}
}

func TestARowThatAFailedReadCutIsNotARow(t *testing.T) {
	failure := errors.New("disk failed")
	for _, cut := range []string{"", "b,2", "b,\"2\n"} {
		got, _, err := readAll(io.MultiReader(strings.NewReader("key,value\na,1\n"+cut), iotest.ErrReader(failure)), "a.csv", Columns{})
		if got != "a=1\n" || !errors.Is(err, failure) {
			t.Errorf("after %q: read %q, %v", cut, got, err)
		}
	}
}

func TestAnOpenQuoteStopsAtTheLimit(t *testing.T) {
	file := "a,\"" + strings.Repeat(strings.Repeat("x", 1<<10)+"\n", 2<<10)
	cells := newCellReader(lines.NewReader(strings.NewReader(file)), dialect{delimiter: ','})
	cells.maxRowBytes = 1 << 20
	if _, err := cells.next(); !strings.HasPrefix(fmt.Sprint(err), "line 1: a quote is still open after 1 MiB") {
		t.Errorf("got %.200v", err)
	}
}

func TestCheckListsTheFirstBadLinesAndCountsAll(t *testing.T) {
	file := "key,value\n" + strings.Repeat("k", log.MaxKeyBytes+1) + ",1\n" + strings.Repeat("bad\na,1\n", 12)
	rows, err := Open(t.Context(), strings.NewReader(file), "a.csv", Columns{}, 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	_, err = Check(t.Context(), rows)
	text := fmt.Sprint(err)
	if !errors.Is(err, log.ErrTooLarge) || strings.Count(text, "\nline ") != maxListed-1 || !strings.HasSuffix(text, "bad lines: 13, and good records: 12") {
		t.Error(text)
	}
}

func FuzzCells(f *testing.F) {
	f.Add("a", `"1", "2"`)
	f.Add("a\n,b", "\n\n;\t|")
	f.Add("key;\"value\n\"\n1;\"", " é ")
	f.Fuzz(func(t *testing.T, key, value string) {
		_, _, _ = readAll(strings.NewReader(key), "a.csv", Columns{}) // must not panic
		if key = "k" + key; !utf8.ValidString(key) || !utf8.ValidString(value) || strings.Contains(key+value, "\r") || fold(key) == "key" {
			return
		}
		var file bytes.Buffer
		if err := csv.NewWriter(&file).WriteAll([][]string{{"key", "value"}, {key, value}}); err != nil {
			t.Fatal(err)
		}
		if got, _, err := readAll(&file, "a.csv", Columns{}); got != key+"="+value+"\n" || err != nil {
			t.Fatalf("%q and %q read as %q, %v", key, value, got, err)
		}
	})
}
